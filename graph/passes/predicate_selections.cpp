// A selection is a Gather at the positions of a `nonzero`, or a value that is computed row by row
// from such. Its full form has a row for each element of the mask. The rows that are not selected
// repeat the first that is, so they raise no exception and fail no check of their own.

#include "graph/ir/emit.h"
#include "graph/ir/literal.h"
#include "graph/ops/library_op.h"
#include "graph/passes/passes.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/STLExtras.h>

namespace sot::graph {
namespace {

/// In simple vector instructions: for an element that is loaded or stored in order, for a row that
/// is reached through its position, and for finding that position.
constexpr double kStreamCost = 3, kIndirectCost = 24, kPositionCost = 12;

bool isLibrary(const Node &node, llvm::StringRef name) {
  return node.library && node.library->name == name;
}

class Predicator {
public:
  explicit Predicator(const Graph &graph) : old_(graph), positions_(graph.nodes.size()) {
    for (NodeId id = 0; id < positions_.size(); ++id) {
      positions_[id] = findPositions(old_[id]);
      addCosts(id);
    }
    for (const Graph::Output &output : old_.outputs) noteCompactUse(output.value);
    for (const Graph::Store &store : old_.stores) noteCompactUse(store.value);
  }

  bool paysAnywhere() const {
    return llvm::any_of(masks_, [](const auto &entry) { return entry.second.pays(); });
  }

  NodeId visit(Graph &result, Node node, NodeId id) {
    if (positions_[id] && masks_[*positions_[id]].pays()) {
      const NodeId full = fullForm(result, node, id);
      full_[id] = full;
      return add(result, std::move(node));
    }
    const std::optional<NodeId> source = consumed(old_[id]);
    if (!source || !full_.contains(*source)) return add(result, std::move(node));

    const NodeId rows = full_[*source], mask = maskOf(result, *source);
    const Shape shape = result[rows].shape;
    auto orElse = [&](NodeId other) {
      return addElementwise(result, Op::Select, {alongRows(result, mask, shape), rows, other});
    };
    if (node.is(OpInfo::Reduces)) {
      node.operands[0] =
          orElse(addFilled(result, node.dtype, shape, identityLiteral(node.op, node.dtype)));
      return add(result, std::move(node));
    }
    if (const NodeId other = result[node.operands[1]].operands[0]; other != mask)
      checks_.push_back(addElementwise(result, Op::Equal, {mask, other}));
    return translated_.emplace_back(orElse(node.operands[0]));
  }

  /// Lets the rewritten graph check and keep the full forms.
  void moveRoots(Graph &graph) const {
    auto move = [&](llvm::ArrayRef<NodeId> before, std::vector<NodeId> &roots) {
      for (auto [id, root] : llvm::zip(before, roots))
        if (full_.contains(id)) root = full_.at(id);
    };
    move(old_.checks, graph.checks);
    move(old_.kept, graph.kept);
    llvm::append_range(graph.checks, checks_);
  }

private:
  /// What the selections by one mask cost in either form.
  struct Costs {
    double compact = 0, full = 0;
    /// The part of `compact` that stays if something needs a selection as it is.
    double selecting = 0;
    bool isUsedCompact = false;

    bool pays() const { return full + (isUsedCompact ? selecting : 0) < compact; }
  };

  NodeId add(Graph &result, Node node) {
    return translated_.emplace_back(result.add(std::move(node)));
  }

  bool hasEqualRows(NodeId id) const {
    if (old_[id].op != Op::Broadcast) return false;
    const Shape &source = old_[old_[id].operands[0]].shape;
    return source.empty() || source[0] == 1;
  }

  /// The `nonzero` by which a node is a selection.
  std::optional<NodeId> findPositions(const Node &node) const {
    if (node.op == Op::Gather && node.axis() == 0 && isLibrary(old_[node.operands[1]], "nonzero") &&
        old_[node.operands[0]].shape[0] == lengthOf(node.operands[1]))
      return node.operands[1];
    if (node.rank() == 0 || node.operands.empty()) return std::nullopt;
    const bool goesByRows =
        node.is(OpInfo::Elementwise) || (node.is(OpInfo::Reduces) && node.ints[0] != 0) ||
        (node.op == Op::Slice && node.axis() != 0) ||
        ((node.op == Op::Reshape || node.op == Op::Broadcast) &&
         old_[node.operands[0]].rank() > 0 && old_[node.operands[0]].shape[0] == node.shape[0]);
    std::optional<NodeId> found;
    for (const NodeId operand : node.operands) {
      if (!positions_[operand] && hasEqualRows(operand)) continue;
      if (!goesByRows || !positions_[operand] || (found && found != positions_[operand]))
        return std::nullopt;
      found = positions_[operand];
    }
    return found;
  }

  const Dim &lengthOf(NodeId positions) const { return old_[old_[positions].operands[0]].shape[0]; }

  /// The selection that a node reduces over its rows, or puts back through a mask of its length.
  std::optional<NodeId> consumed(const Node &node) const {
    if (node.is(OpInfo::Reduces) && node.ints[0] == 0 && positions_[node.operands[0]])
      return node.operands[0];
    if (!isLibrary(node, "put") || node.integer("adds") != 0 ||
        !isLibrary(old_[node.operands[1]], "nonzero"))
      return std::nullopt;
    const std::optional<NodeId> source = positions_[node.operands[2]];
    const NodeId target = node.operands[1];
    if (!source || lengthOf(*source) != node.shape[0] || lengthOf(target) != node.shape[0])
      return std::nullopt;
    // In `x[x > 0] = f(x[x > 0])` the first mask lies in memory, and the second is computed. Two
    // that both lie in memory are likely to differ.
    const bool mayEqual = *source == target || !memRefInInput(old_, old_[target].operands[0]);
    return mayEqual ? std::optional(node.operands[2]) : std::nullopt;
  }

  void noteCompactUse(NodeId id) {
    if (const std::optional<NodeId> positions = positions_[id])
      masks_[*positions].isUsedCompact = true;
  }

  void addCosts(NodeId id) {
    const Node &node = old_[id];
    if (isLibrary(node, "nonzero")) {
      masks_[id].compact = masks_[id].selecting =
          old_.estimate(node.shape[0]) * kPositionCost + old_.estimate(lengthOf(id));
      return;
    }
    const std::optional<NodeId> selection = positions_[id] ? id : consumed(node);
    const std::optional<NodeId> positions = selection ? positions_[*selection] : std::nullopt;
    if (!positions) {
      for (const NodeId operand : node.operands) noteCompactUse(operand);
      return;
    }

    const Shape &shape = old_[*selection].shape;
    const double width = old_.estimate(elementCount(llvm::ArrayRef(shape).drop_front()));
    const double selected = old_.estimate(shape[0]), all = old_.estimate(lengthOf(*positions));
    const bool isIndirect = node.op == Op::Gather || node.op == Op::Library;
    const double perRow = width * (isIndirect ? kStreamCost : node.info().cost);
    const double compact = selected * (perRow + (isIndirect ? kIndirectCost : 0));
    Costs &costs = masks_[*positions];
    costs.full += all * perRow;
    // A put copies its table, and the copy is then copied into place.
    costs.compact += compact + (node.op == Op::Library ? 2 * all * perRow : 0);
    if (selection == id) costs.selecting += compact;
  }

  NodeId maskOf(const Graph &result, NodeId selection) const {
    return result[translated_[positions_[selection].value_or(0)]].operands[0];
  }

  static NodeId alongRows(Graph &result, NodeId mask, const Shape &shape) {
    Shape column(shape.size(), 1);
    column[0] = shape[0];
    return addBroadcast(result, addReshape(result, mask, column), shape);
  }

  NodeId fullForm(Graph &result, Node node, NodeId id) {
    const NodeId mask = maskOf(result, id);
    const Shape length = result[mask].shape;
    if (node.op == Op::Gather) {
      const NodeId table = node.operands[0];
      const Shape shape = result[table].shape;
      const NodeId candidates = addElementwise(result, Op::Select,
                                               {mask, result.add({Op::Iota, DType::I64, length}),
                                                addFilled(result, DType::I64, length, INT64_MAX)});
      node.operands[1] = addReduce(result, Op::ReduceMin, candidates, {0});
      node.shape[0] = 1;
      const NodeId filler = addBroadcast(result, result.add(std::move(node)), shape);
      return addElementwise(result, Op::Select, {alongRows(result, mask, shape), table, filler});
    }
    node.shape[0] = length[0];
    for (auto [before, operand] : llvm::zip(old_[id].operands, node.operands))
      operand = positions_[before] ? full_[before]
                                   : addBroadcast(result, result[operand].operands[0], node.shape);
    return result.add(std::move(node));
  }

  const Graph &old_;
  /// By old node: the `nonzero` of a selection, the new node, and a selection's full form.
  std::vector<std::optional<NodeId>> positions_;
  std::vector<NodeId> translated_;
  llvm::DenseMap<NodeId, NodeId> full_;
  llvm::DenseMap<NodeId, Costs> masks_;
  std::vector<NodeId> checks_;
};

} // namespace

void predicateSelections(Graph &graph) {
  if (llvm::none_of(graph.nodes, [](const Node &node) { return isLibrary(node, "nonzero"); }))
    return;
  const Graph old = graph;
  Predicator predicator(old);
  if (!predicator.paysAnywhere()) return;
  rewrite(graph, [&](Graph &result, Node node, NodeId id) {
    return predicator.visit(result, std::move(node), id);
  });
  predicator.moveRoots(graph);
  removeDeadNodes(graph);
}

} // namespace sot::graph
