#include "graph/autodiff/differentiate.h"

#include "graph/ir/emit.h"
#include "graph/ir/literal.h"
#include "graph/ops/library_op.h"
#include "graph/passes/passes.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/STLExtras.h>

#include <numeric>
#include <stdexcept>

namespace sot::graph {
namespace {

bool isInput(const Node &node, unsigned input) {
  return node.op == Op::Input && node.ints[0] == input;
}

bool isHeld(const Node &node) { return node.op == Op::CustomGradient && !node.ints.empty(); }

/// Gives each node a twin in which held values are ordinary ones, except inside other proxies.
std::vector<NodeId> addReleased(Graph &graph) {
  std::vector<NodeId> twins(graph.nodes.size());
  std::iota(twins.begin(), twins.end(), 0);
  for (NodeId id = 0; id < twins.size(); ++id) {
    Node node = graph[id];
    for (NodeId &operand : node.operands) {
      operand = twins[operand];
      if (node.op == Op::CustomGradient) break;
    }
    if (isHeld(node))
      twins[id] = node.operands[0];
    else if (node != graph[id])
      twins[id] = graph.add(std::move(node));
  }
  return twins;
}

/// Appends the backward pass to a graph.
class Sweep {
public:
  Sweep(Graph &graph, llvm::ArrayRef<Wanted> wanted) : graph_(graph), states_(graph.nodes.size()) {
    for (auto [id, node, state] : llvm::enumerate(graph.nodes, states_)) {
      if (node.op == Op::Library)
        for (const NodeId operand : node.operands)
          states_[operand].firstUse = std::min<NodeId>(states_[operand].firstUse, id);
      const auto sources = llvm::drop_begin(node.operands, node.op == Op::CustomGradient ? 1 : 0);
      const Node &candidate = node;
      state.active =
          (hasGradients(node.dtype) || node.hasSeveralResults()) && !isHeld(node) &&
          (llvm::any_of(sources, [&](NodeId operand) { return states_[operand].active; }) ||
           llvm::any_of(wanted, [&](const Wanted &w) { return isInput(candidate, w.input); }));
    }
  }

  void accumulate(NodeId id, NodeId gradient) {
    if (states_[id].active) addTo(graph_, states_[id].gradient, gradient);
  }

  void run() {
    const std::vector<NodeId> released = addReleased(graph_);
    const size_t first = graph_.nodes.size();
    for (auto id = static_cast<NodeId>(states_.size()); id-- > 0;) {
      graph_.origin = graph_[id].origin;
      joinPieces(id);
      if (graph_[id].op == Op::Library)
        propagateLibraryOp(id);
      else if (const std::optional<NodeId> gradient = states_[id].gradient)
        propagate(id, *gradient);
    }
    for (Node &node : llvm::drop_begin(graph_.nodes, first))
      for (NodeId &operand : node.operands)
        if (operand < released.size()) operand = released[operand];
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
    /// If it has several results, their gradients.
    llvm::SmallVector<std::optional<NodeId>, 1> ofResults;
    /// By library operations, whose gradients wait until the sweep has reached the first of them.
    std::vector<Use> uses;
    NodeId firstUse = UINT32_MAX;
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
    if (node.op == Op::CustomGradient) return accumulate(node.operands[1], gradient);
    if (node.is(OpInfo::View)) return propagateView(node, gradient);
    if (node.op == Op::Concat) return propagateConcat(node, gradient);
    if (node.op == Op::Gather) return propagateGather(node, gradient);
    if (node.op == Op::Result) return propagateResult(node, gradient);
    for (auto [position, operand] : llvm::enumerate(node.operands))
      if (states_[operand].active)
        accumulate(operand, addOperandGradient(graph_, id, position, gradient));
  }

  void propagateGather(const Node &node, NodeId gradient) {
    const NodeId table = node.operands[0];
    const NamedAttribute attributes[] = {{"axis", {node.ints[0]}},
                                         {"rows", {graph_[table].shape[node.axis()]}}};
    const NodeId operands[] = {addCast(graph_, gradient, widened(node.dtype)), node.operands[1]};
    const NodeId sums = addLibraryOp(graph_, libraryOp("scatter"), operands, attributes);
    accumulate(table, addCast(graph_, sums, node.dtype));
  }

  void propagateResult(const Node &node, NodeId gradient) {
    auto &gradients = states_[node.operands[0]].ofResults;
    gradients.resize(graph_[node.operands[0]].info().results);
    addTo(graph_, gradients[node.ints[0]], gradient);
  }

  /// Each operation sees all its uses of a value at once, and may join their gradients.
  void propagateLibraryOp(NodeId id) {
    State &state = states_[id];
    if (state.gradient) state.ofResults = {state.gradient};
    const auto operands = graph_[id].operands;
    for (size_t position = operands.size(); position-- > 0;)
      if (State &source = states_[operands[position]]; source.active && !state.ofResults.empty())
        source.uses.push_back({id, position, state.ofResults});
    for (const NodeId operand : llvm::reverse(operands)) {
      if (states_[operand].firstUse != id) continue;
      llvm::MapVector<const LibraryOp *, std::vector<Use>> byOp;
      for (Use &use : std::exchange(states_[operand].uses, {}))
        byOp[&libraryOp(graph_[use.node])].push_back(std::move(use));
      for (const auto &[op, uses] : byOp) accumulate(operand, op->addGradients(graph_, uses));
    }
  }

  /// The gradient of a slice as one of the range that it spans, with zeros between its elements.
  Piece spread(const Node &slice, NodeId gradient) {
    if (!slice.dims[1].isConstant())
      throw std::invalid_argument("a slice whose step is a symbol has no gradient rule");
    const size_t axis = slice.axis();
    const Dim length = slice.shape[axis];
    const int64_t step = std::abs(slice.dims[1].constant());
    Dim start = slice.dims[0];
    if (slice.dims[1].constant() < 0) {
      gradient = addSlice(graph_, gradient, axis, length - 1, length, -1);
      start -= (length - 1) * step;
    }
    if (step == 1) return {axis, start, gradient};
    Shape single = slice.shape, gap = slice.shape, joined = slice.shape;
    single.insert(single.begin() + axis + 1, 1);
    gap.insert(gap.begin() + axis + 1, step - 1);
    joined[axis] *= step;
    const NodeId padded = addConcat(
        graph_, {addReshape(graph_, gradient, single), zeros(slice.dtype, gap)}, axis + 1);
    return {axis, start,
            addSlice(graph_, addReshape(graph_, padded, joined), axis, 0, (length - 1) * step + 1)};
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
    case Op::Permute: return accumulate(source, addUnpermute(graph_, gradient, node));
    case Op::Broadcast:
      for (auto [axis, size] : llvm::enumerate(graph_[source].shape))
        if (size == 1 && node.shape[axis] != 1) axes.push_back(static_cast<int64_t>(axis));
      gradient =
          addReduce(graph_, Op::ReduceSum, addCast(graph_, gradient, widened(node.dtype)), axes);
      return accumulate(source, addCast(graph_, gradient, node.dtype));
    default: states_[source].pieces.push_back(spread(node, gradient));
    }
  }

  Graph &graph_;
  /// One for each node of the forward pass.
  std::vector<State> states_;
};

} // namespace

Graph differentiate(Graph forward, unsigned inputCount, llvm::ArrayRef<Wanted> wanted,
                    const Rereads &rereads) {
  if (!forward.stores.empty()) throw std::invalid_argument("cannot differentiate a store");
  Graph graph = std::move(forward);
  graph.checks.clear();
  graph.kept.clear();
  const auto kept = addRereads(graph, rereads);
  // This lets the gradients of equal views meet. Merging other nodes would add their gradients
  // before they are scaled, and so change what infinities give.
  const std::vector<NodeId> merged = mergeViews(graph);

  Sweep sweep(graph, wanted);
  for (const Graph::Output &output : std::exchange(graph.outputs, {})) {
    const Node &value = graph[output.value];
    Node seed{Op::Input, value.dtype, value.shape, {}, {inputCount++}};
    seed.dims.append(output.strides);
    sweep.accumulate(output.value, graph.add(std::move(seed)));
  }
  sweep.run();
  for (const auto &[copy, original] : kept) {
    Node &node = graph.nodes[merged[copy]];
    node = {
        Op::CustomGradient, node.dtype, node.shape, {merged[original], merged[original]}, {}, {},
        node.origin};
  }
  for (const Wanted &entry : wanted) {
    const auto input =
        llvm::find_if(graph.nodes, [&](const Node &node) { return isInput(node, entry.input); });
    if (input == graph.nodes.end() || !hasGradients(input->dtype))
      throw std::invalid_argument("a gradient is wanted for what is not a float input");
    const auto id = static_cast<NodeId>(input - graph.nodes.begin());
    graph.outputs.push_back({sweep.gradientOf(id), entry.strides});
  }
  removeDeadNodes(graph);
  return graph;
}

std::vector<bool> readInputs(Graph graph, unsigned count) {
  dropCustomGradients(graph);
  removeDeadNodes(graph);
  std::vector<bool> read(count);
  for (const Node &node : graph.nodes)
    if (node.op == Op::Input && node.ints[0] < count) read[node.ints[0]] = true;
  return read;
}

} // namespace sot::graph
