#include "graph/ops/library_op.h"
#include "graph/passes/passes.h"

namespace sot::graph {

void expandLibraryOps(Graph &graph) {
  auto expands = [&](const Node &node) { return node.library && !isLibraryCall(graph, node); };
  if (llvm::none_of(graph.nodes, expands)) return;
  rewrite(graph, [&](Graph &result, Node node, NodeId old) {
    if (!expands(graph[old])) return result.add(std::move(node));
    const LibraryOp &op = libraryOp(node);
    result.origin.loopsOf = op.kernel.data();
    return op.addLoops(result, node);
  });
}

} // namespace sot::graph
