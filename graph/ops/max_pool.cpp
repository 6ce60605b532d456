// max_pool(images) {the attributes of a WindowOp}
//
// The padding is -inf, and NaN propagates.

#include "graph/ops/window.h"

namespace sot::graph {
namespace {

class MaxPool final : public WindowOp {
public:
  MaxPool() : WindowOp("max_pool", 1, NoTraits) {}

  ResultTypes infer(const Checker &checker, const Node &node) const override {
    return {inferWindows(checker, node)};
  }

  Cost costOf(const Graph &, const Node &node) const override {
    return {.operations = elementCount(node.shape) * tapCount(node)};
  }

  Rounding rounding(const Graph &, const Node &) const override { return {}; }

  void plan(const Graph &graph, const Node &node, PlaceOperand place,
            LibraryCall &call) const override {
    planWindows(node, place, call);
    call.work = costOf(graph, node).operations;
  }
};

const MaxPool kMaxPool;

} // namespace
} // namespace sot::graph
