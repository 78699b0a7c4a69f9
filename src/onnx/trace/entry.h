#pragma once

#include <array>
#include <set>
#include <unordered_map>

#include "onnx/ops/node.h"
#include "onnx/trace/boundary.h"

namespace kiln::onnx {

/// What earlier attempts at a trace have found out about the frame that it starts from.
struct Assumptions {
  /// A dimension or an integer element: the value, the item, and the axis or else -1 - the element's position.
  using Number = std::array<int, 3>;

  std::set<std::pair<int, int>> by_value;
  /// The reals that the first plans have compiled in. Those that have changed since are symbols.
  std::map<std::pair<int, int>, Bytes> first_reals;
  /// Dimensions that were 0 and have grown, as a cache does. They are a symbol less two, so that one plan may hold from
  /// 0 up.
  std::set<Number> growing;
  /// Whether what follows from a count is a symbol less two, so that one plan holds from 0 up. The trace then takes 0
  /// and 1 for 2, or operators would guard their shortcuts for them, and so its result may not hold for the frame.
  bool widens_counts = false;
  /// Whether a segment ends before each use of another count, so that their guards do not multiply.
  bool separates_counts = false;
  std::set<Number> pinned;
  std::map<Number, Number> same_as;
  /// The tests of loops whose iterations differ too much for one body.
  std::set<int> irregular_loops;
  /// By value, what each iteration adds to a carried integer where that is not 1, or nothing if it is no constant.
  std::map<int, std::optional<int64_t>> strides;
};

/// Brings a frame's values into a graph, and writes down which frames that graph then holds for.
class Entry {
 public:
  Entry(const Frame& frame, Assumptions& assumptions, graph::Graph& graph, Segment::Boundary& boundary)
      : frame_(frame), assumptions_(assumptions), graph_(graph), boundary_(boundary) {}

  /// Once for each value that is read.
  Value enter(int value);
  /// Where the data of an Input comes from.
  Place place_of(int input) const { return inputs_.at(input).place; }
  const LiveTensor& live(int input) const { return frame_[place_of(input)]; }
  /// Has the next attempt compile in the elements of this Input, or make symbols of them.
  void take_by_value(int input);
  /// Keeps the segment from frames that have this Input on the host.
  void expect_off_host(int input);
  /// A bit for each of the first 32 that follows from a count.
  uint32_t counted_among(const Exprs& sizes) const;
  /// Notes for the next attempt which symbols the guards have shown to be constants or equal. False if none.
  bool learn_from_guards();

 private:
  struct Input {
    Place place;
    size_t pattern = 0;
  };

  Tensor enter_tensor(Place place, TensorPattern& pattern);
  Tensor enter_by_value(Place place, TensorPattern& pattern);
  Expr enter_real(const LiveTensor& live, int element, TensorPattern& pattern);
  Term term_for(Assumptions::Number number, int64_t value, bool is_counted);

  const Frame& frame_;
  Assumptions& assumptions_;
  graph::Graph& graph_;
  Segment::Boundary& boundary_;
  std::unordered_map<int, Input> inputs_;
  std::map<Assumptions::Number, int> symbols_;
  Ints counted_symbols_;
};

}  // namespace kiln::onnx
