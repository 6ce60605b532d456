#include "graph/autodiff/rereads.h"

#include <llvm/ADT/STLExtras.h>

namespace sot::graph {
namespace {

class Copier {
public:
  Copier(Graph &graph, const Rereads &rereads)
      : graph_(graph), rereads_(rereads), bases_(graph.nodes.size()), isResult_(bases_.size()) {
    for (auto [id, node] : llvm::enumerate(graph.nodes))
      bases_[id] = isAlias(node) ? bases_[node.operands[0]] : static_cast<NodeId>(id);
    for (const Node &node : graph.nodes)
      for (const NodeId operand : node.operands)
        if (graph[operand].origin.number != node.origin.number) isResult_[bases_[operand]] = true;
    for (const Graph::Output &output : graph.outputs) isResult_[bases_[output.value]] = true;
  }

  std::vector<std::pair<NodeId, NodeId>> run() {
    std::vector<std::pair<NodeId, NodeId>> kept;
    for (NodeId id = 0; id < bases_.size(); ++id) {
      Node node = graph_[id];
      const uint32_t call = node.origin.number;
      const bool keeps = keepsValue(id);
      if (node.is(OpInfo::Source) || (keeps && !hasGradients(node.dtype))) {
        copies_.push_back(id);
        continue;
      }
      for (NodeId &operand : node.operands) operand = operandFor(call, operand);
      copies_.push_back(graph_.add(std::move(node)));
      if (keeps) kept.emplace_back(copies_.back(), id);
    }
    for (Graph::Output &output : graph_.outputs) output.value = copies_[output.value];
    return kept;
  }

private:
  const Reread *rereadOf(uint32_t call) const {
    const auto found = call == Origin::kUnknown ? rereads_.end() : rereads_.find(call);
    return found == rereads_.end() ? nullptr : &found->second;
  }

  bool keepsValue(NodeId id) const {
    const Reread *reread = rereadOf(graph_[id].origin.number);
    const Node &node = graph_[id];
    const bool reduces = node.is(OpInfo::Reduces) || (node.library && !node.hasSeveralResults());
    return reread &&
           ((reread->keepsResults && isResult_[id]) || (reread->keepsReductions && reduces));
  }

  NodeId operandFor(uint32_t call, NodeId operand) {
    if (graph_[operand].origin.number == call && graph_[operand].op != Op::Input)
      return copies_[operand];
    const Node &base = graph_[bases_[operand]];
    if (const Reread *reread = rereadOf(call); reread && base.op == Op::Input)
      for (const auto &[before, after] : reread->inputs)
        if (before == base.ints[0]) return laterValue(operand, after);
    return earlierValue(operand);
  }

  NodeId joined(NodeId value, NodeId gradientTaker) {
    const Node &node = graph_[value];
    if (!hasGradients(node.dtype)) return value;
    return graph_.add(
        {Op::CustomGradient, node.dtype, node.shape, {value, gradientTaker}, {}, {}, node.origin});
  }

  /// What one call has given another.
  NodeId earlierValue(NodeId id) {
    if (copies_[id] == id || !rereadOf(graph_[id].origin.number)) return copies_[id];
    const auto [entry, isNew] = earlier_.try_emplace(id);
    if (isNew) entry->second = joined(id, copies_[id]);
    return entry->second;
  }

  /// The same view of another input. Calls share it, so that their gradients meet.
  NodeId laterValue(NodeId id, unsigned input) {
    if (const auto found = later_.find({id, input}); found != later_.end()) return found->second;
    Node node = graph_[id];
    const bool isBase = node.op == Op::Input;
    if (isBase) node.ints[0] = input;
    for (auto [position, operand] : llvm::enumerate(node.operands))
      operand = position == 0 ? laterValue(operand, input) : earlierValue(operand);
    const NodeId added = graph_.add(std::move(node));
    return later_[{id, input}] = isBase ? joined(added, id) : added;
  }

  Graph &graph_;
  const Rereads &rereads_;
  /// By node of the forward pass.
  std::vector<NodeId> bases_, copies_;
  std::vector<bool> isResult_;
  llvm::DenseMap<NodeId, NodeId> earlier_;
  llvm::DenseMap<std::pair<NodeId, unsigned>, NodeId> later_;
};

} // namespace

std::vector<std::pair<NodeId, NodeId>> addRereads(Graph &graph, const Rereads &rereads) {
  if (rereads.empty()) return {};
  return Copier(graph, rereads).run();
}

} // namespace sot::graph
