#include "graph/autodiff/differentiate.h"

#include "graph/autodiff/rules.h"
#include "graph/emit.h"
#include "graph/literal.h"
#include "graph/passes/passes.h"

#include <llvm/ADT/STLExtras.h>

#include <stdexcept>

namespace sot::graph {
namespace {

bool isInput(const Node &node, unsigned input) {
  return node.op == Op::Input && node.ints[0] == input;
}

/// Appends the backward pass to a graph.
class Sweep {
public:
  Sweep(Graph &graph, llvm::ArrayRef<Wanted> wanted) : graph_(graph), states_(graph.nodes.size()) {
    for (auto [node, state] : llvm::zip(graph.nodes, states_)) {
      const auto sources = llvm::drop_begin(node.operands, node.op == Op::Surrogate ? 1 : 0);
      const Node &candidate = node;
      state.active =
          isFloat(node.dtype) &&
          (llvm::any_of(sources, [&](NodeId operand) { return states_[operand].active; }) ||
           llvm::any_of(wanted, [&](const Wanted &w) { return isInput(candidate, w.input); }));
    }
  }

  void accumulate(NodeId id, NodeId gradient) {
    std::optional<NodeId> &total = states_[id].gradient;
    if (states_[id].active)
      total = total ? addElementwise(graph_, Op::Add, {*total, gradient}) : gradient;
  }

  void run() {
    for (auto id = static_cast<NodeId>(states_.size()); id-- > 0;) {
      graph_.origin = graph_[id].origin;
      joinPieces(id);
      if (const std::optional<NodeId> gradient = states_[id].gradient) propagate(id, *gradient);
    }
  }

  NodeId gradientOf(NodeId id) {
    const std::optional<NodeId> gradient = states_[id].gradient;
    return gradient ? *gradient : zeros(graph_[id].dtype, graph_[id].shape);
  }

private:
  /// The gradient of a slice.
  struct Piece {
    size_t axis;
    Dim start;
    NodeId gradient;
  };
  struct State {
    /// Whether the value depends on a wanted input.
    bool active = false;
    std::optional<NodeId> gradient;
    std::vector<Piece> pieces;
  };

  NodeId zeros(DType dtype, Shape shape) {
    return addFilled(graph_, dtype, std::move(shape), floatLiteral(dtype, 0));
  }

  /// Slices that lie side by side make one Concat, rather than a sum of padded ones.
  void joinPieces(NodeId id) {
    std::vector<Piece> &pieces = states_[id].pieces;
    llvm::sort(pieces, [&](const Piece &a, const Piece &b) {
      return std::tuple(a.axis, graph_.estimate(a.start), a.gradient) <
             std::tuple(b.axis, graph_.estimate(b.start), b.gradient);
    });
    for (auto piece = pieces.begin(); piece != pieces.end();) {
      const size_t axis = piece->axis;
      llvm::SmallVector<NodeId, 8> parts;
      Dim filled = 0;
      auto padTo = [&](const Dim &position) {
        Shape gap = graph_[id].shape;
        gap[axis] = position - filled;
        parts.push_back(zeros(graph_[id].dtype, std::move(gap)));
      };
      auto follows = [&](const Piece &next) {
        const Dim gap = next.start - filled;
        return next.axis == axis && gap.isConstant() && gap.constant() >= 0;
      };
      for (; piece != pieces.end() && (parts.empty() || follows(*piece)); ++piece) {
        padTo(piece->start);
        parts.push_back(piece->gradient);
        filled = piece->start + graph_[piece->gradient].shape[axis];
      }
      padTo(graph_[id].shape[axis]);
      accumulate(id, addConcat(graph_, parts, axis));
    }
  }

  void propagate(NodeId id, NodeId gradient) {
    // A copy, since adding a node may move the others.
    const Node node = graph_[id]; // NOLINT(performance-unnecessary-copy-initialization)
    if (node.op == Op::Surrogate) return accumulate(node.operands[1], gradient);
    if (node.is(OpInfo::View)) return propagateView(node, gradient);
    if (node.op == Op::Concat) return propagateConcat(node, gradient);
    for (auto [position, operand] : llvm::enumerate(node.operands))
      if (states_[operand].active)
        accumulate(operand, addOperandGradient(graph_, id, position, gradient));
  }

  void propagateConcat(const Node &node, NodeId gradient) {
    Dim start = 0;
    for (NodeId part : node.operands) {
      const Dim length = graph_[part].shape[node.axis()];
      accumulate(part, addSlice(graph_, gradient, node.axis(), start, length));
      start += length;
    }
  }

  void propagateView(const Node &node, NodeId gradient) {
    const NodeId source = node.operands[0];
    llvm::SmallVector<int64_t, 4> axes;
    switch (node.op) {
    case Op::Reshape: return accumulate(source, addReshape(graph_, gradient, graph_[source].shape));
    case Op::Permute:
      axes.resize(node.rank());
      for (auto [to, from] : llvm::enumerate(node.ints)) axes[from] = static_cast<int64_t>(to);
      return accumulate(source, addPermute(graph_, gradient, axes));
    case Op::Broadcast:
      for (auto [axis, size] : llvm::enumerate(graph_[source].shape))
        if (size == 1 && node.shape[axis] != 1) axes.push_back(static_cast<int64_t>(axis));
      return accumulate(source, addReduce(graph_, Op::ReduceSum, gradient, axes));
    default:
      if (node.dims[1] != 1)
        throw std::invalid_argument("a slice with a step has no gradient rule");
      states_[source].pieces.push_back({node.axis(), node.dims[0], gradient});
    }
  }

  Graph &graph_;
  /// One for each node of the forward pass.
  std::vector<State> states_;
};

} // namespace

Graph differentiate(Graph forward, unsigned inputCount, llvm::ArrayRef<Wanted> wanted) {
  if (!forward.stores.empty()) throw std::invalid_argument("cannot differentiate a store");
  Graph graph = std::move(forward);
  graph.checks.clear();
  graph.kept.clear();

  Sweep sweep(graph, wanted);
  for (const Graph::Output &output : std::exchange(graph.outputs, {})) {
    const Node &value = graph[output.value];
    Node seed{Op::Input, value.dtype, value.shape, {}, {inputCount++}};
    seed.dims.append(output.strides);
    sweep.accumulate(output.value, graph.add(std::move(seed)));
  }
  sweep.run();
  for (const Wanted &entry : wanted) {
    const auto input =
        llvm::find_if(graph.nodes, [&](const Node &node) { return isInput(node, entry.input); });
    if (input == graph.nodes.end() || !isFloat(input->dtype))
      throw std::invalid_argument("a gradient is wanted for what is not a float input");
    const auto id = static_cast<NodeId>(input - graph.nodes.begin());
    graph.outputs.push_back({sweep.gradientOf(id), entry.strides});
  }
  dropSurrogates(graph);
  removeDeadNodes(graph);
  return graph;
}

bool readsInput(const Graph &graph, unsigned input) {
  return llvm::any_of(graph.nodes, [&](const Node &node) { return isInput(node, input); });
}

} // namespace sot::graph
