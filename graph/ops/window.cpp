#include "graph/ops/window.h"

namespace sot::graph {
namespace {

constexpr int64_t kMaxWindowTaps = 1024;

struct WindowAxis {
  int64_t taps, stride, dilation, padding;
  Dim positions;

  WindowAxis(const Node &node, size_t axis)
      : taps(node.integer("taps", axis)), stride(node.integer("strides", axis)),
        dilation(node.integer("dilations", axis)), padding(node.integer("padding", axis)),
        positions(node.attribute("positions", axis)) {}
  int64_t span() const { return (taps - 1) * dilation + 1; }
};

std::vector<Attribute> withWindow(std::vector<Attribute> others) {
  others.insert(
      others.begin(),
      {{"taps", 2}, {"strides", 2}, {"dilations", 2}, {"padding", 2}, {"positions", 2, true}});
  return others;
}

} // namespace

WindowOp::WindowOp(llvm::StringLiteral name, int arity, unsigned traits,
                   std::vector<Attribute> otherAttributes)
    : LibraryOp(name, arity, Floats, traits | MayFail | TakesEpilogue | WritesDenseRows,
                withWindow(std::move(otherAttributes))) {}

int64_t WindowOp::tapCount(const Node &node) {
  return node.integer("taps", 0) * node.integer("taps", 1);
}

TensorType WindowOp::inferWindows(const Checker &checker, const Node &node) {
  checker.check(checker.at(node.operands[0]).dtype == DType::F32, "the images are not float32");
  Shape shape = checker.at(node.operands[0]).shape;
  checker.check(shape.size() == 4, "the images do not have four axes");
  for (const size_t number : {0, 1}) {
    const WindowAxis axis(node, number);
    for (const int64_t field : {axis.taps, axis.stride, axis.dilation})
      checker.check(field >= 1 && field <= kMaxWindowTaps, "the window is out of range");
    checker.check(axis.padding >= 0 && axis.padding < kMaxWindowTaps,
                  "the padding is out of range");
    shape[2 + number] = axis.positions;
  }
  checker.check(tapCount(node) <= kMaxWindowTaps, "the window is too large");
  return {DType::F32, std::move(shape)};
}

/// The libraries want the channels side by side, and our kernels the pixels of a row. One side has
/// to reorder the images, and the result back again.
double WindowOp::leadOf(const Graph &graph, const Node &node, const Contest &contest) const {
  constexpr double kOurReordering = 0.4, kTheirReordering = 0.1, kPerPlane = 50;
  const Shape &images = graph[node.operands[0]].shape;
  const double elements = graph.estimate(elementCount(images) + elementCount(node.shape));
  const double lead = LibraryOp::leadOf(graph, node, contest);
  const auto &strides = contest.layouts[node.operands[0]].strides;
  if (strides[1] == 0 || strides[1] >= strides[3]) return lead + elements * kTheirReordering;
  return lead - elements * kOurReordering - graph.estimate(images[0] * images[1]) * kPerPlane;
}

/// The rows of an image follow one another.
Shape WindowOp::writtenShape(const Node &node) const {
  return {node.shape[0], node.shape[1], node.shape[2] * node.shape[3]};
}

void WindowOp::planWindows(const Node &node, PlaceOperand place, LibraryCall &call) {
  const Shape &images = call.operands.emplace_back(place(node.operands[0], 1)).shape;
  const WindowAxis y(node, 0), x(node, 1);
  for (const auto &[size, axis] : {std::pair{images[2], y}, std::pair{images[3], x}})
    call.attributes.append(
        {size, axis.positions, axis.taps, axis.stride, axis.dilation, axis.padding});
  // A band of one plane takes a few windows' height in whole rows.
  const int64_t bandRows = 5 * y.span() + y.stride;
  call.extraScratchFloats = (x.positions * x.stride + x.span()) * (2 * bandRows);
}

} // namespace sot::graph
