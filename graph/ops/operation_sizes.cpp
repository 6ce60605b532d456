#include "graph/ops/operation_sizes.h"

#include "graph/ops/library_op.h"

#include <llvm/ADT/STLExtras.h>

namespace sot::graph {
namespace {

Dim operationSize(const Graph &graph, const Node &node) {
  if (node.op == Op::Library) return libraryOp(node).costOf(graph, node).parallelSize;
  // What is too small for a float32 library kernel is too small for a framework's threads.
  if (node.origin.loopsOf && node.dtype == DType::F32) return 0;
  if (node.is(OpInfo::Reduces)) return elementCount(graph[node.operands[0]].shape);
  return node.is(OpInfo::Elementwise) ? elementCount(node.shape) : 0;
}

} // namespace

std::vector<Dim> operationSizes(const Graph &graph) {
  std::vector<Dim> sizes;
  for (const Node &node : graph.nodes)
    if (Dim size = operationSize(graph, node); !llvm::is_contained(sizes, size))
      sizes.push_back(std::move(size));
  return sizes;
}

} // namespace sot::graph
