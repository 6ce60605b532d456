// cumsum(x), cumprod(x) {axis, wide, from_zero}
// cummax(x), cummin(x) {axis}
//
// Each element of the result combines those of `x` up to its own position along `axis`. They are
// taken strictly in order, so the bits and the floating-point exceptions are those of a plain loop.
// With `wide`, f32 is accumulated in f64. With `from_zero`, a sum starts from +0 rather than from
// the first element, and so is never -0.
//
// The extrema have a second result: the i64 position of the last element that equals the first
// result. NaN propagates, and the position is then that of the last NaN.

#include "graph/ir/emit.h"
#include "graph/ops/library_op.h"
#include "graph/runtime/library/kernels.h"

#include <llvm/ADT/STLExtras.h>

#include <cmath>

namespace sot::graph {
namespace {

class Scan : public LibraryOp {
public:
  using LibraryOp::LibraryOp;

  ResultTypes infer(const Checker &checker, const Node &node) const override {
    const Node &x = checker.at(node.operands[0]);
    checker.check(node.integer("axis") >= 0 && node.integer("axis") < std::ssize(x.shape),
                  "the axis is out of range");
    // Unsigned sums and products have the bits of signed ones, but extrema do not.
    if (itemSize(x.dtype) < 4 || (results > 1 && !isFloat(x.dtype) && !isSignedInteger(x.dtype)))
      checker.check(false, "does not take " + longName(x.dtype).str());
    ResultTypes types{{x.dtype, x.shape}};
    if (results > 1) types.push_back({DType::I64, x.shape});
    return types;
  }

  Rounding rounding(const Graph &, const Node &node) const override {
    if (results > 1) return {.keepsSign = true};
    return {.operations = 1, .terms = node.shape[node.integer("axis")], .keepsSign = true};
  }

  void plan(const Graph &graph, const Node &node, PlaceOperand place,
            LibraryCall &call) const override {
    // Each step waits for the one before.
    constexpr int64_t kWorkPerElement = 8;
    llvm::SmallVector<ShapedRef *, 3> tensors{
        &call.out, &call.operands.emplace_back(place(node.operands[0], 0))};
    for (ShapedRef &positions : call.moreResults) tensors.push_back(&positions);
    arrange(graph, tensors, node.integer("axis"));
    call.attributes = {isFloat(node.dtype) ? 1 : 0, itemSize(node.dtype)};
    if (results == 1) call.attributes.append({node.attribute("wide"), node.attribute("from_zero")});
    call.work = elementCount(node.shape) * kWorkPerElement;
    call.extraScratchFloats = -library::kScratchFloats;
  }

private:
  /// Gives tensors of one shape the axes `[..., axis, lanes]`. The lanes are the other axis that
  /// lies innermost in the first tensor, joined with as many more as the strides allow.
  static void arrange(const Graph &graph, llvm::ArrayRef<ShapedRef *> tensors, size_t axis) {
    const Shape shape = tensors[0]->shape;
    Axes others;
    for (size_t other = 0; other < shape.size(); ++other)
      if (other != axis && shape[other] != 1) others.push_back(other);
    llvm::sort(others, [&](size_t a, size_t b) {
      const Shape &strides = tensors[0]->memRef.strides;
      return std::abs(graph.estimate(strides[a])) > std::abs(graph.estimate(strides[b]));
    });
    const std::optional<size_t> innermost =
        others.empty() ? std::nullopt : std::optional(others.pop_back_val());
    Dim lanes = innermost ? shape[*innermost] : 1;
    auto laneStride = [&](const ShapedRef *tensor) {
      return innermost ? tensor->memRef.strides[*innermost] : 0;
    };
    auto continuesLanes = [&](const ShapedRef *tensor) {
      return tensor->memRef.strides[others.back()] == laneStride(tensor) * lanes;
    };
    while (!others.empty() && llvm::all_of(tensors, continuesLanes))
      lanes *= shape[others.pop_back_val()];
    others.push_back(axis);
    for (ShapedRef *tensor : tensors) {
      Shape sizes, strides;
      for (const size_t kept : others) {
        sizes.push_back(shape[kept]);
        strides.push_back(tensor->memRef.strides[kept]);
      }
      sizes.push_back(lanes);
      strides.push_back(laneStride(tensor));
      tensor->shape = std::move(sizes);
      tensor->memRef.strides = std::move(strides);
    }
  }
};

constexpr Attribute kAccumulation[] = {{"axis"}, {"wide"}, {"from_zero"}};

class CumulativeSum final : public Scan {
public:
  CumulativeSum() : Scan("cumsum", 1, Numbers, Raises, kAccumulation) {}

  /// The same sum, from the other end.
  NodeId addGradient(Graph &graph, const Use &use) const override {
    const std::vector<NamedAttribute> same = graph[use.node].attributes();
    const int64_t axis = graph[use.node].integer("axis");
    const Dim length = graph[use.node].shape[axis];
    auto flip = [&](NodeId id) { return addSlice(graph, id, axis, length - 1, length, -1); };
    return flip(addLibraryOp(graph, *this, flip(use.gradients[0].value()), same));
  }
};

class CumulativeExtremum final : public Scan {
public:
  explicit CumulativeExtremum(llvm::StringLiteral name)
      : Scan(name, 1, Numbers, NoTraits, {{"axis"}}, 2) {}

  /// Each element's gradient goes to the position that it came from.
  NodeId addGradient(Graph &graph, const Use &use) const override {
    const Shape shape = graph[use.node].shape;
    const int64_t axis = graph[use.node].integer("axis");
    auto count = [&](const Shape &sizes) {
      const NodeId numbers = graph.add({Op::Iota, DType::I64, {elementCount(sizes)}});
      return addBroadcast(graph, addReshape(graph, numbers, sizes), shape);
    };
    Shape line(shape.size(), 1);
    line[axis] = shape[axis];
    const NodeId stride =
        graph.add({Op::Size, DType::I64, {}, {}, {}, {rowMajorStrides(shape)[axis]}});
    const NodeId steps =
        addElementwise(graph, Op::Sub, {addResult(graph, use.node, 1), count(line)});
    const NodeId distances =
        addElementwise(graph, Op::Mul, {steps, addBroadcast(graph, stride, shape)});
    const NodeId sources = addElementwise(graph, Op::Add, {count(shape), distances});
    const NodeId flat =
        addLibraryOp(graph, libraryOp("scatter"), {use.gradients[0].value(), sources},
                     {{"rows", {elementCount(shape)}}});
    return addReshape(graph, flat, shape);
  }
};

const CumulativeSum kCumulativeSum;
const Scan kCumulativeProduct("cumprod", 1, OpInfo::Numbers, OpInfo::Raises, kAccumulation);
const CumulativeExtremum kCumulativeMaximum("cummax"), kCumulativeMinimum("cummin");

} // namespace
} // namespace sot::graph
