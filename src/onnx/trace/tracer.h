#pragma once

#include "base/task.h"
#include "ir/graph/graph.h"
#include "onnx/lower/program.h"

// A run is a chain of segments; most models need only one. The runtime does this:
//
//   Frame frame{.values = the inputs, checked against program.inputs, .run = a new number};
//   do {
//     take a segment cached for frame.position whose bind(frame) gives symbols, else tracer.trace(frame) and bind that;
//     Frame next = segment.advance(frame, symbols);
//     if it has outputs, run segment.graph from frame[segment.inputs[i]] into next[segment.outputs[i]];
//     if segment.checks_indices(), give the graph's last output to index_check before any result is used;
//     for each place of segment.read_back, fill next[place].host;
//     frame = next;
//   } while (!frame.finished);
namespace kiln::onnx {

/// A tensor between segments. Unless it is empty, it has `host`, `storage` or both.
struct LiveTensor {
  DType dtype = DType::Float32;
  Ints dims;
  /// Dense bytes, of any size. Give them where they are at hand, at least for small tensors: they then decide shapes
  /// and branches without a read-back. They are not kept past a run.
  std::shared_ptr<const std::byte> host;
  /// The runtime's own, such as a GPU buffer. The tracer only hands it on.
  std::shared_ptr<void> storage;
  /// The elements of a caller's tensor of strings. Within a run, `host` or `storage` has their codes.
  std::shared_ptr<const std::vector<std::string>> strings;

  // Set by Segment::advance.
  uint32_t dynamic_axes = 0;
  bool known_from_shapes = false;
  /// A bit for each axis and each element that follows from a count, such as NonZero's.
  uint32_t counted_axes = 0;
  uint32_t counted_elements = 0;
};

/// One tensor, any number in a sequence, or none in an empty optional.
struct LiveValue {
  ValueKind kind = ValueKind::Nothing;
  std::vector<LiveTensor> tensors;
};

/// A tensor of a frame.
struct Place {
  int value = 0;
  int item = 0;
};

/// The state of a run between segments: at first the program's inputs, and once finished its outputs, both in order.
/// An output may be on the host alone, or be an input handed on.
struct Frame {
  std::vector<LiveValue> values;
  // What random numbers follow from. None of it depends on where segments end.
  uint32_t seed = 0;
  uint32_t run = 0;
  /// How often this run has gone back to the start of a loop.
  uint32_t laps = 0;

  int position = 0;
  bool finished = false;

  LiveTensor& operator[](Place place) { return values[place.value].tensors[place.item]; }
  const LiveTensor& operator[](Place place) const { return values[place.value].tensors[place.item]; }
};

/// The size of the record of Segment::index_check.
constexpr int64_t kIndexRecordBytes = 16;

/// A node that no GPU can compute.
struct HostNode {
  graph::Origin node;
  std::string reason;
};

/// A stretch of the program as one graph, which holds for every frame that binds.
struct Segment {
  /// The value of each symbol, if the frame fits and all of graph->symbols.guards() hold, those that the compiler has
  /// added included.
  std::optional<Ints> bind(const Frame& frame) const;
  /// The frame after this segment, complete but for the data of `outputs` and `read_back`.
  Frame advance(const Frame& frame, std::span<const int64_t> symbols) const;

  /// Whether the graph has one more output than `outputs`: a record of the first index that was out of range.
  bool checks_indices() const;
  /// What throws, with the node's name, if such a record shows one. It does not keep the graph alive.
  std::function<void(const std::byte* record)> index_check(Ints symbols) const;

  /// The compiler may rewrite it: bind() and advance() use only its symbols.
  std::shared_ptr<graph::Graph> graph;
  /// Where each of graph->inputs lies in the frame before, and each of graph->outputs in the frame after.
  std::vector<Place> inputs;
  std::vector<Place> outputs;
  /// The tensors of the frame after that must have `host`. They need not be among `outputs`.
  std::vector<Place> read_back;
  /// The node that needs them.
  graph::Origin waiting_node;
  /// Where there are any, the whole graph is for the reference evaluator.
  std::vector<HostNode> host_nodes;

  struct Boundary;
  std::shared_ptr<const Boundary> boundary;
};

/// Traces the segments of one program. It remembers the sizes it has seen, so that one that changes becomes a symbol.
class Tracer {
 public:
  explicit Tracer(Program program, const DeviceProfile& profile = default_profile())
      : program_(std::move(program)), profile_(&profile) {}

  const Program& program() const { return program_; }
  Task<Segment> trace(Frame frame);
  /// Notes its sizes, as tracing it would.
  void remember(Frame frame) { generalised(std::move(frame)); }

 private:
  struct History {
    std::vector<LiveValue> first_seen;  // without data
    std::vector<Bytes> guarded_reals;
    std::map<std::pair<int, int>, Bytes> first_reals;
    int traces = 0;
  };

  /// The frame with each axis marked dynamic that is declared so, or that has had another size at this position.
  Frame generalised(Frame frame);

  Program program_;
  const DeviceProfile* profile_;
  std::map<int, History> history_;  // by position
  bool separates_counts_ = false;
};

}  // namespace kiln::onnx
