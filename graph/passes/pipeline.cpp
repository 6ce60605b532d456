#include "graph/passes/passes.h"

namespace sot::graph {

llvm::ArrayRef<Pass> pipeline() {
  static constexpr Pass kPasses[] = {
      {"custom-gradients", dropCustomGradients},
      {"dce", removeDeadNodes},
      {"expand", expandLibraryOps},
      {"fold", foldConstants},
      {"views", simplifyViews},
      {"cse", mergeDuplicates},
      {"dce", removeDeadNodes},
      {"predicate", predicateSelections},
      {"sink-concats", sinkConcats},
      {"split", splitReductions},
      {"cse", mergeDuplicates},
      {"dce", removeDeadNodes},
  };
  return kPasses;
}

void optimize(Graph &graph) {
  for (const Pass &pass : pipeline()) {
    pass.run(graph);
#ifndef NDEBUG
    verify(graph);
#endif
  }
}

std::vector<NodeId> rewrite(Graph &graph, llvm::function_ref<NodeId(Graph &, Node, NodeId)> rule) {
  Graph result;
  result.hints = graph.hints;
  result.device = graph.device;
  result.nodes.reserve(graph.nodes.size());
  std::vector<NodeId> translated;
  translated.reserve(graph.nodes.size());
  for (Node node : graph.nodes) {
    for (NodeId &operand : node.operands) operand = translated[operand];
    result.origin = node.origin;
    translated.push_back(rule(result, std::move(node), static_cast<NodeId>(translated.size())));
  }
  graph.nodes = std::move(result.nodes);
  graph.forEachRoot([&](NodeId &root) { root = translated[root]; });
  return translated;
}

} // namespace sot::graph
