#pragma once

#include <memory>
#include <vector>

#include "backend/cpu/run/machine.h"
#include "kiln/device.h"

namespace kiln::cpu {

/// The buffers and programs behind the CPU's host::Device, whose calls these mirror. One thread at a time makes them.
class Resources {
 public:
  /// 0 if there is no memory for it.
  host::BufferId create_buffer(size_t size);
  void destroy_buffer(host::BufferId buffer) { buffers_.remove(buffer); }
  std::byte* data(host::BufferId buffer) { return buffers_[buffer].get(); }

  host::PipelineId create_program(std::string_view bytes) {
    return programs_.add(std::make_unique<Linked>(decode(bytes)));
  }
  void destroy_program(host::PipelineId program) { programs_.remove(program); }
  host::GroupId create_group(std::span<const host::BufferRange> ranges);
  void destroy_group(host::GroupId group) { groups_.remove(group); }

  /// Valid while its program, group and buffers live, whatever others come and go.
  Call call_of(const host::Dispatch& dispatch);

 private:
  template <class Id, class Item>
  class Table {
   public:
    Id add(Item item) {
      if (unused_.empty()) {
        unused_.push_back(Id{static_cast<uint32_t>(items_.size())});
        items_.emplace_back();
      }
      const Id id = unused_.back();
      unused_.pop_back();
      (*this)[id] = std::move(item);
      return id;
    }
    void remove(Id id) {
      (*this)[id] = {};
      unused_.push_back(id);
    }
    Item& operator[](Id id) { return items_[static_cast<size_t>(id)]; }

   private:
    std::vector<Item> items_ = std::vector<Item>(1);
    std::vector<Id> unused_;
  };
  struct Free {
    void operator()(std::byte* data) const;
  };

  Table<host::BufferId, std::unique_ptr<std::byte, Free>> buffers_;
  Table<host::PipelineId, std::unique_ptr<Linked>> programs_;
  /// The uniforms come first.
  Table<host::GroupId, std::vector<std::span<std::byte>>> groups_;
};

}  // namespace kiln::cpu
