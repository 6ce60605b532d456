// max_pool(images) {the attributes of a WindowOp, finds}
//
// The padding is -inf, and NaN propagates. With `finds` it gives the number of the greatest tap
// instead: the first among equals, the last NaN, or -1 if all are -inf.

#include "graph/ir/emit.h"
#include "graph/ir/literal.h"
#include "graph/ops/window.h"

namespace sot::graph {
namespace {

/// The greatest of all `images` in each window, along `axis` and those after it. Positions whose
/// windows have the same taps inside the image make one part of the result.
NodeId poolAlong(Graph &graph, const Node &node, size_t axis, llvm::ArrayRef<NodeId> images) {
  if (axis == 2) {
    NodeId peak = images[0];
    for (NodeId other : images.drop_front())
      peak = addElementwise(graph, Op::Maximum, {peak, other});
    return peak;
  }
  const int64_t size = graph[images[0]].shape[2 + axis].constant(),
                stride = node.integer("strides", axis);
  auto tapsInside = [&](int64_t position) {
    llvm::SmallVector<int64_t> offsets;
    for (int64_t tap = 0; tap < node.integer("taps", axis); ++tap) {
      const int64_t offset = tap * node.integer("dilations", axis) - node.integer("padding", axis);
      if (const int64_t at = position * stride + offset; at >= 0 && at < size)
        offsets.push_back(offset);
    }
    return offsets;
  };
  llvm::SmallVector<NodeId> parts;
  for (int64_t begin = 0, end = 0, count = node.shape[2 + axis].constant(); begin < count;
       begin = end) {
    const auto offsets = tapsInside(begin);
    while (end < count && tapsInside(end) == offsets) ++end;
    llvm::SmallVector<NodeId> taps;
    for (NodeId image : images)
      for (int64_t offset : offsets)
        taps.push_back(
            addSlice(graph, image, 2 + axis, begin * stride + offset, end - begin, stride));
    if (taps.empty()) {
      Shape shape = graph[images[0]].shape;
      shape[2 + axis] = end - begin;
      taps = {addFilled(graph, node.dtype, shape, identityLiteral(Op::ReduceMax, node.dtype))};
    }
    parts.push_back(poolAlong(graph, node, axis + 1, taps));
  }
  return addConcat(graph, parts, 2 + axis);
}

class MaxPool final : public WindowOp {
public:
  MaxPool() : WindowOp("max_pool", 1, NoTraits, {{"finds"}}) {}

  ResultTypes infer(const Checker &checker, const Node &node) const override {
    return {inferWindows(checker, node)};
  }

  Cost costOf(const Graph &, const Node &node) const override {
    return {.operations = elementCount(node.shape) * tapCount(node)};
  }

  Rounding rounding(const Graph &, const Node &) const override { return {}; }

  /// The kernel wants dense rows. Where the channels lie side by side, loops fill vectors with
  /// them.
  bool prefersLoops(const Graph &graph, const Node &node) const override {
    constexpr int64_t kMinChannels = 8, kMaxTaps = 16;
    const Shape &shape = graph[node.operands[0]].shape;
    const auto images = memRefInInput(graph, node.operands[0]);
    return node.integer("finds") == 0 && images && images->strides[1] == 1 &&
           graph.estimate(shape[1]) >= kMinChannels && tapCount(node) <= kMaxTaps &&
           (shape[2] * shape[3] * node.shape[2] * node.shape[3]).isConstant() && !node.isEmpty() &&
           !graph[node.operands[0]].isEmpty();
  }

  NodeId addLoops(Graph &graph, const Node &node) const override {
    return poolAlong(graph, node, 0, {node.operands[0]});
  }

  void plan(const Graph &graph, const Node &node, PlaceOperand place,
            LibraryCall &call) const override {
    planWindows(node, place, call);
    call.attributes.push_back(node.attribute("finds"));
    call.work = costOf(graph, node).operations;
  }
};

const MaxPool kMaxPool;

} // namespace
} // namespace sot::graph
