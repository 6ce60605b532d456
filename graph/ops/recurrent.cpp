// recurrent(terms, weights, bias, hidden, cell) {kind}
//
// One direction of a recurrent layer in f32. `terms` is what the inputs give the gates, as
// `[steps, batch, gates * size]`. Each step adds `hidden @ weights.T + bias` to those, as PyTorch
// does for the kind: 0 tanh, 1 ReLU, 2 GRU, 3 LSTM. The result is `[steps + 1, batch, size]`: the
// hidden state after each step, and then the cell, which only an LSTM changes. It fails the run if
// a result is not finite.

#include "graph/ops/library_op.h"
#include "graph/runtime/library/kernels.h"

namespace sot::graph {
namespace {

class Recurrent final : public LibraryOp {
  enum Position : uint8_t { Terms, Weights, Bias, Hidden, Cell };

public:
  Recurrent()
      : LibraryOp("recurrent", Cell + 1, Floats, Raises | MayFail | WritesDenseRows, {{"kind"}}) {}

  ResultTypes infer(const Checker &checker, const Node &node) const override {
    for (const NodeId id : node.operands)
      checker.check(checker.at(id).dtype == DType::F32, "takes only float32");
    const int64_t kind = node.integer("kind");
    checker.check(kind >= 0 && kind <= static_cast<int64_t>(library::Cell::Lstm), "unknown kind");
    auto shapeOf = [&](Position position) { return checker.at(node.operands[position]).shape; };
    const Shape terms = shapeOf(Terms), weights = shapeOf(Weights);
    checker.check(terms.size() == 3 && weights.size() == 2, "wrong rank");
    const Dim &size = weights[1];
    const Dim width = size * library::gatesOf(static_cast<library::Cell>(kind));
    checker.check(checker.equal(terms[2], width) && checker.equal(weights[0], width) &&
                      checker.equal(shapeOf(Bias), Shape{width}),
                  "the gates do not fit");
    for (const Position state : {Hidden, Cell})
      checker.check(checker.equal(shapeOf(state), Shape{terms[1], size}), "a state does not fit");
    return {{DType::F32, {terms[0] + 1, terms[1], size}}};
  }

  Cost costOf(const Graph &graph, const Node &node) const override {
    constexpr int64_t kOperationsPerGate = 20;
    const Dim gates = elementCount(graph[node.operands[Terms]].shape);
    return {.multiplications = gates * node.shape[2],
            .operations = gates * kOperationsPerGate,
            .parallelSize = floorDiv(gates * node.shape[2], kMultiplicationsPerElement)};
  }

  Rounding rounding(const Graph &, const Node &node) const override {
    return {.operations = 2,
            .terms = node.shape[0] * node.shape[2],
            .isApproximate = true,
            .isTranscendental = true};
  }

  void plan(const Graph &graph, const Node &node, PlaceOperand place,
            LibraryCall &call) const override {
    for (const NodeId id : node.operands) call.operands.push_back(place(id, 1));
    call.attributes = {node.attribute("kind")};
    const Shape &weights = call.operands[Weights].shape;
    const int64_t gates = library::gatesOf(static_cast<library::Cell>(node.integer("kind")));
    call.extraScratchFloats = (weights[0] + gates * library::kRecurrentUnits) * weights[1];
    call.work = floorDiv(costOf(graph, node).multiplications, kMultiplicationsPerOperation);
  }
};

const Recurrent kRecurrent;

} // namespace
} // namespace sot::graph
