#include "backend/cpu/run/machine.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace kiln::cpu {
namespace {

constexpr Offsets kOrigin;

int changes_between(const Tile& old, const Tile& tile) {
  if (old.rows == 0) return ~0;
  return kAlways | (old.row != tile.row ? 1 << kRow : 0) | (old.column != tile.column ? 1 << kColumn : 0) |
         (old.outer != tile.outer ? 1 << kOuter : 0) | (old.step != tile.step ? 1 << kStep : 0) |
         (old.rows != tile.rows || old.columns != tile.columns ? kResized : 0);
}

Offsets evenly(int first, int stride, int count) {
  const int64_t start = static_cast<int32_t>(static_cast<uint32_t>(first) * stride);
  const int64_t last = start + int64_t{stride} * (count - 1);
  return {nullptr, static_cast<int32_t>(start), stride, count, std::min(start, last), std::max(start, last)};
}

void fill_digits(int32_t* out, int first, int count, int divisor, int extent) {
  int digit = first / divisor % extent;
  for (int done = 0, skipped = first % divisor; done < count; skipped = 0) {
    const int run = std::min(count - done, divisor == 1 ? extent - digit : divisor - skipped);
    fill_ramp(out + done, digit, divisor == 1 ? 1 : 0, run);
    digit = divisor == 1 || digit + 1 == extent ? 0 : digit + 1;
    done += run;
  }
}

const void* broadcast(const Instruction& instruction, const void* value, const Tile& tile, void* out, int count) {
  const auto from = static_cast<Span>(instruction.index);
  const int given = from == kRows ? tile.rows : from == kColumns ? tile.columns : 1;
  // What comes from a scalar may be an accumulator, which is about to be written.
  if (given == count && from != kScalar) return value;
  if (from == kColumns) {
    read_rows(out, value, {.count = tile.rows}, tile.columns * (is_wide(instruction.type) ? 2 : 1));
  } else if (!is_wide(instruction.type)) {
    repeat_values(out, value, given, count / given);
  } else {
    for (int i = 0; i < given; ++i)
      std::fill_n(static_cast<uint64_t*>(out) + i * (count / given), count / given,
                  static_cast<const uint64_t*>(value)[i]);
  }
  return out;
}

const void* lane_at(const void* lanes, int position, Type type) {
  return static_cast<const int32_t*>(lanes) + position * (is_wide(type) ? 2 : 1);
}

}  // namespace

Linked::Linked(Program program) : Program(std::move(program)) {
  for (const Instruction& instruction : instructions) {
    Functions& found = functions.emplace_back(
        Functions{operation_for(instruction), row_reduction_for(instruction), bits_of(instruction.dtype)});
    if (instruction.code != Code::Scatter || instruction.op == Op::Const || found.bits >= 32) continue;
    found.decode = operation_for({.code = Code::Decode, .dtype = instruction.dtype});
    if (!is_integer(instruction.dtype) && !is_minifloat(instruction.dtype))
      found.encode = operation_for({.code = Code::Encode, .dtype = instruction.dtype});
  }
}

void Machine::reserve(const Program& program, size_t room_bytes) {
  const auto grow = [](auto& array, size_t size) {
    if (array.size() < size) array.resize(size);
  };
  grow(registers_, (program.header.register_bytes + kSlackBytes) / sizeof(Line) + 1);
  grow(room_, room_bytes / sizeof(Line) + 1);
  grow(places_, program.header.uniform_words + program.instructions.size());
  grow(previous_, program.instructions.size() + 1);
}

void Machine::begin(const Call& call) {
  call_ = call;
  values_ = places_.data() + header().uniform_words;
  values_[0] = nullptr;
  for (int word = 0; word < header().uniform_words; ++word) values_[~word] = call.uniforms + word;
  std::fill_n(previous_.begin(), call.program->instructions.size() + 1, Tile{.rows = 0});
}

void Machine::run(const Block& block, const Tile& tile) {
  if (block.first == block.end) return;
  const int changes = changes_between(std::exchange(previous_[block.first], tile), tile);
  const std::array<int, 4> counts{1, tile.rows, tile.columns, tile.rows * tile.columns};
  const Instruction* instructions = call_.program->instructions.data();
  const Linked::Functions* functions = call_.program->functions.data();
  auto* registers = reinterpret_cast<std::byte*>(registers_.data());
  for (Register id = block.first; id < block.end; ++id) {
    const Instruction& instruction = instructions[id];
    if ((instruction.changes & changes) == 0 && changes != ~0) continue;
    void* address = registers + instruction.address;
    if (instruction.code > Code::Encode) {
      values_[id] = execute(id, tile, address, counts[instruction.span]);
      continue;
    }
    const auto& from = instruction.operands;
    functions[id].operation(address, values_[from[0]], values_[from[1]], values_[from[2]], counts[instruction.span],
                            instruction.guard);
    values_[id] = address;
  }
}

void Machine::sweep(const Block& block, const Tile& whole, float* out, int pitch) {
  const std::array<Given, kSlots> firsts = given_;
  Tile tile = whole;
  for (int left = 0; left < whole.columns; left += kTileElements) {
    tile.column = whole.column + left;
    tile.columns = std::min(whole.columns - left, kTileElements);
    // Tiles of one size keep what does not vary along rows.
    const int turns = (whole.rows - 1) / (kTileElements / tile.columns) + 1;
    const int height = (whole.rows - 1) / turns + 1;
    for (int top = 0; top < whole.rows; top += height) {
      tile.row = whole.row + top;
      tile.rows = std::min(whole.rows - top, height);
      for (int slot = 0; slot < kSlots; ++slot) {
        const auto [first, given_pitch] = firsts[slot];
        if (first != nullptr)
          given_[slot].first = first + top * given_pitch + (slot == kTotal || slot == kPeak ? 0 : left);
      }
      run(block, tile);
      if (out != nullptr)
        write_rows(out + left, evenly(top, pitch, tile.rows), values_[block.value], tile.columns, tile.columns);
    }
  }
  given_ = firsts;
}

Elements Machine::elements_of(Register id) const {
  const Instruction& instruction = call_.program->instructions[id];
  const std::span<std::byte> bytes = call_.buffers[instruction.index];
  const int bits = call_.program->functions[id].bits;
  const uint64_t count = (uint64_t{bytes.size()} * 8) >> std::countr_zero<unsigned>(bits);
  return {bytes.data(), bits, static_cast<uint32_t>(std::min<uint64_t>(count, INT32_MAX)), instruction.guard != 0};
}

const Offsets& Machine::offsets(Register value) const { return value == 0 ? kOrigin : *values<Offsets>(value); }

const void* Machine::execute(Register id, const Tile& tile, void* address, int count) {
  const Instruction& instruction = call_.program->instructions[id];
  const auto& [a, b, c, d, e] = instruction.operands;
  const std::array<int, 4> firsts{tile.row, tile.column, tile.outer, tile.step};
  switch (instruction.code) {
    case Code::Digit:
      fill_digits(static_cast<int32_t*>(address), firsts[instruction.index], count, this->count(a), this->count(b));
      break;
    case Code::Given: {
      const auto [first, pitch] = given_[instruction.index];
      if (instruction.span != kTile || pitch == tile.columns || tile.rows == 1) return first;
      read_rows(address, first, evenly(0, pitch, tile.rows), tile.columns);
      break;
    }
    case Code::Broadcast: return broadcast(instruction, values_[a], tile, address, count);
    case Code::Offsets: return new (address) Offsets(classify_offsets(values<int32_t>(a), count));
    case Code::Ramp:
      return new (address) Offsets(evenly(instruction.span == kRows ? tile.row : tile.column, this->count(a), count));
    case Code::Load:
      // A single column is read as a row.
      if (c == 0) return load_tile(elements_of(id), {this->count(a), kOrigin, offsets(b)}, address);
      return load_tile(elements_of(id), {this->count(a), offsets(b), offsets(c)}, address);
    case Code::Gather:
      return load_tile(elements_of(id), {0, kOrigin, classify_offsets(values<int32_t>(a), count)}, address);
    case Code::Store: store(id, tile); break;
    case Code::Scatter: scatter(id, count); break;
    case Code::Fold:
      if (instruction.span == kColumns) return fold_rows(id, tile, address);
      call_.program->functions[id].reduction(address, values_[a], tile.rows, tile.columns, nullptr);
      break;
    default:
      call_.program->functions[id].reduction(const_cast<void*>(values_[b]), values_[a], tile.rows, tile.columns,
                                             address);
  }
  return address;
}

void Machine::store(Register id, const Tile& tile) {
  const Instruction& instruction = call_.program->instructions[id];
  const auto& [base, down, across, value, condition] = instruction.operands;
  const bool is_column = across == 0;
  const Offsets& rows = is_column ? kOrigin : offsets(down);
  const Offsets& columns = offsets(is_column ? down : across);
  const int32_t* flags = values<int32_t>(condition);
  if (instruction.guard == kScalar) {
    if (condition == 0 || *flags != 0)
      store_tile(elements_of(id), {count(base), rows, columns}, values_[value], columns.count);
    return;
  }
  const bool picks_rows = instruction.guard == kRows && !is_column;
  const int length = instruction.guard == kRows ? tile.rows : tile.columns;
  for (int first = 0, end = 0; end < length;) {
    first = static_cast<int>(std::find(flags + end, flags + length, -1) - flags);
    end = static_cast<int>(std::find(flags + first, flags + length, 0) - flags);
    if (first == end) break;
    const Offsets part = part_of(picks_rows ? rows : columns, first, end);
    store_tile(elements_of(id), {count(base), picks_rows ? part : rows, picks_rows ? columns : part},
               lane_at(values_[value], picks_rows ? first * columns.count : first, instruction.type), columns.count);
  }
}

void Machine::scatter(Register id, int count) {
  const Instruction& instruction = call_.program->instructions[id];
  const Linked::Functions& functions = call_.program->functions[id];
  const Elements buffer = elements_of(id);
  const int32_t* flags = values<int32_t>(instruction.operands[2]);
  Line held{};
  for (int i = 0; i < count; ++i) {
    if (flags != nullptr && flags[i] == 0) continue;
    const Grid place{values<int32_t>(instruction.operands[0])[i], kOrigin, kOrigin};
    const void* value = lane_at(values_[instruction.operands[1]], i, instruction.type);
    if (functions.operation != nullptr) {
      const void* present = load_tile(buffer, place, &held);
      if (functions.decode != nullptr) functions.decode(&held, present, nullptr, nullptr, 1, 0);
      functions.operation(&held, present, value, nullptr, 1, 0);
      if (functions.encode != nullptr) functions.encode(&held, &held, nullptr, nullptr, 1, 0);
      value = &held;
    }
    store_tile(buffer, place, value, 0);
  }
}

// Combines the lower half of the rows with the upper, until one is left.
const void* Machine::fold_rows(Register id, const Tile& tile, void* address) {
  const Instruction& instruction = call_.program->instructions[id];
  const size_t size = is_wide(instruction.type) ? 8 : 4;
  const size_t row_bytes = size * tile.columns;
  std::array<std::byte*, 2> arrays{static_cast<std::byte*>(address),
                                   static_cast<std::byte*>(address) + size * kTileElements + sizeof(Line)};
  const auto* from = values<std::byte>(instruction.operands[0]);
  int rows = tile.rows;
  do {
    const int pairs = rows / 2;
    rows -= pairs;
    call_.program->functions[id].operation(arrays[0], from, from + rows * row_bytes, nullptr, pairs * tile.columns, 0);
    if (rows > pairs) std::memcpy(arrays[0] + pairs * row_bytes, from + pairs * row_bytes, row_bytes);
    from = arrays[0];
    std::swap(arrays[0], arrays[1]);
  } while (rows > 1);
  return from;
}

}  // namespace kiln::cpu
