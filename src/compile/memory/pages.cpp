#include "compile/memory/pages.h"

#include <algorithm>

#include "ir/expr/rewrite.h"

namespace kiln::compile {

Pages::Pages(Compilation& compilation, plan::Plan& plan) : compilation_(compilation), plan_(plan) {
  const auto count = std::ssize(plan.buffers);
  for (int buffer = 0; buffer < count; ++buffer) split_if_large(buffer);
}

int Pages::add(plan::Buffer buffer) {
  const int id = static_cast<int>(plan_.buffers.size());
  plan_.buffers.push_back(std::move(buffer));
  split_if_large(id);
  return id;
}

void Pages::split_if_large(int buffer) {
  const int64_t page_bytes = compilation_.target.max_binding_bytes;
  Symbols& symbols = compilation_.graph.symbols;
  if (plan_.buffers[buffer].role == plan::Role::Cache) return;
  if (symbols.decide(plan_.buffers[buffer].bytes <= page_bytes)) return;

  plan::Buffer page = plan_.buffers[buffer];
  const Blob data = std::exchange(plan_.buffers[buffer].data, {});
  const int64_t bytes = symbols.pin(page.bytes);
  const int first = static_cast<int>(plan_.buffers.size());
  page.whole = buffer;
  for (page.offset = 0; page.offset < bytes; page.offset += page_bytes) {
    page.bytes = std::min(page_bytes, bytes - page.offset);
    page.data = data.slice(page.offset, page_bytes);
    plan_.buffers.push_back(page);
  }
  splits_[buffer] = {{first, static_cast<int>(plan_.buffers.size()) - 1}, page_bytes * 8 / bits_of(page.dtype)};
}

// A position that comes from data has a range of its own, so a lookup in a large table pins no size.
Expr Pages::pinned(const Expr& position) const {
  return rewrite(position, [&](const Expr& part) -> Expr {
    if (is_read(part.op()) || (part.type() != Type::Index && part.type() != Type::Bool)) return part;
    if (part.op() == Op::Symbol) {
      Symbols& symbols = compilation_.graph.symbols;
      const Counter counter = symbols.counter_in({&part, 1});
      return counter ? var(kMaxVars - 1, symbols.pin(counter.steps)) + kSymbolRange.min : symbols.pin(part);
    }
    return part.op() == Op::Var ? var(part->id, pinned(part.arg(0))) : Expr();
  });
}

Reach Pages::reach(const Expr& place) const {
  const Split& split = splits_.at(place->id);
  const auto page_of = [&](int64_t position) {
    const int64_t page = std::clamp<int64_t>(position / split.page_elements, 0, split.pages.count() - 1);
    return split.pages.first + static_cast<int>(page);
  };
  const Range range = pinned(place.arg(0))->range;
  return {page_of(range.min), page_of(range.max)};
}

Expr Pages::on_page(const Expr& place, int page) const {
  const Split& split = splits_.at(place->id);
  return load(page, place->dtype, {place.arg(0) - (page - split.pages.first) * split.page_elements});
}

// Counting in vectors shows that all lanes of an aligned one agree.
Expr Pages::is_before(const Expr& place, int page) const {
  const Split& split = splits_.at(place->id);
  return place.arg(0) / 4 < (page - split.pages.first) * split.page_elements / 4;
}

Expr Pages::is_on(const Expr& place, int page) const {
  const Reach pages = reach(place);
  return (page == pages.first ? true : !is_before(place, page)) &&
         (page == pages.last ? true : is_before(place, page + 1));
}

Expr Pages::selected(const Expr& place) const {
  const Reach pages = reach(place);
  Expr value = on_page(place, pages.last);
  for (int page = pages.last - 1; page >= pages.first; --page) {
    value = select(is_before(place, page + 1), on_page(place, page), value);
  }
  return value;
}

}  // namespace kiln::compile
