#include "graph/ir/emit.h"
#include "graph/passes/passes.h"

#include <llvm/ADT/STLExtras.h>

namespace sot::graph {
namespace {

/// The work is compiled once for each part.
constexpr size_t kMaxParts = 4;

NodeId applyToParts(Graph &graph, const Node &node, NodeId concat) {
  const size_t axis = graph[concat].axis();
  const auto parts = graph[concat].operands;
  llvm::SmallVector<NodeId, kMaxParts> results;
  Dim start;
  for (NodeId part : parts) {
    const Dim length = graph[part].shape[axis];
    Node piece = node;
    piece.shape[axis] = length;
    for (NodeId &operand : piece.operands)
      operand = operand == concat ? part : addSlice(graph, operand, axis, start, length);
    results.push_back(graph.add(std::move(piece)));
    start += length;
  }
  return addConcat(graph, results, axis);
}

} // namespace

void sinkConcats(Graph &graph) {
  std::vector<unsigned> uses(graph.nodes.size());
  for (const Node &node : graph.nodes)
    for (NodeId operand : node.operands) ++uses[operand];
  graph.forEachRoot([&](NodeId root) { ++uses[root]; });
  // Being kept does not make a value lie in memory.
  for (NodeId value : graph.kept) --uses[value];

  rewrite(graph, [&](Graph &result, Node node, NodeId old) {
    if (node.is(OpInfo::Elementwise))
      for (auto [before, now] : llvm::zip(graph[old].operands, node.operands))
        if (result[now].op == Op::Concat && result[now].operands.size() <= kMaxParts &&
            uses[before] == llvm::count(graph[old].operands, before))
          return applyToParts(result, node, now);
    return result.add(std::move(node));
  });
}

} // namespace sot::graph
