// conv(images, filters) {the attributes of a WindowOp, groups}
//
// The filters are `[channels out, channels in / groups, taps down, taps across]`, and the padding
// is zero. It fails the run if a result is not finite.
//
// The filters may be halves. The images, which are always f32 so that an epilogue can make them in
// place, must then hold only values of that dtype.

#include "graph/ops/window.h"

namespace sot::graph {
namespace {

class Conv final : public WindowOp {
public:
  Conv() : WindowOp("conv", 2, Raises, {{"groups"}}) {}

  ResultTypes infer(const Checker &checker, const Node &node) const override {
    TensorType result = inferWindows(checker, node);
    const Shape &filters = checker.at(node.operands[1]).shape;
    const DType dtype = checker.at(node.operands[1]).dtype;
    const int64_t groups = node.integer("groups");
    checker.check(dtype == DType::F32 || isHalf(dtype), "the filters are not float32 or halves");
    checker.check(filters.size() == 4, "the filters do not have four axes");
    checker.check(groups > 0 && checker.equal(floorMod(filters[0], groups), Dim(0)),
                  "the groups do not divide the filters");
    checker.check(
        checker.equal({filters[1] * groups, filters[2], filters[3]},
                      {result.shape[1], node.attribute("taps", 0), node.attribute("taps", 1)}),
        "the filters do not fit the channels and the window");
    result.shape[1] = filters[0];
    return {result};
  }

  Cost costOf(const Graph &graph, const Node &node) const override {
    const Dim count = elementCount(node.shape) * filterSize(graph, node);
    return {.multiplications = count, .parallelSize = floorDiv(count, kMultiplicationsPerElement)};
  }

  Rounding rounding(const Graph &graph, const Node &node) const override {
    return {.operations = 1, .terms = filterSize(graph, node), .isApproximate = true};
  }

  void plan(const Graph &graph, const Node &node, PlaceOperand place,
            LibraryCall &call) const override {
    planWindows(node, place, call);
    ShapedRef &filters = call.operands.emplace_back(place(node.operands[1], 3));
    const int64_t groups = node.integer("groups");
    const Dim outputs = floorDiv(filters.shape[0], groups), stride = filters.memRef.strides[0];
    filters.shape = {groups, outputs, filterSize(graph, node)};
    filters.memRef.strides = {outputs * stride, stride, 1};
    call.work = floorDiv(costOf(graph, node).multiplications, kMultiplicationsPerOperation) +
                elementCount(node.shape) * tapCount(node);
  }

private:
  static Dim filterSize(const Graph &graph, const Node &node) {
    return graph[node.operands[1]].shape[1] * tapCount(node);
  }
};

const Conv kConv;

} // namespace
} // namespace sot::graph
