#include "graph/ops/operation_sizes.h"

#include "graph/ops/library_op.h"

#include <llvm/ADT/STLExtras.h>

namespace sot::graph {
namespace {

constexpr int64_t kMultiplicationsPerElement = 16;

bool holdsTermsOfProduct(const Node &node) { return node.op == Op::Mul && !node.ints.empty(); }

Dim operationSize(const Graph &graph, const Node &node) {
  if (node.is(OpInfo::Elementwise)) return holdsTermsOfProduct(node) ? 0 : elementCount(node.shape);
  if (node.op == Op::Conv || node.op == Op::Attention)
    return floorDiv(countTerms(graph, node), kMultiplicationsPerElement);
  if (!node.is(OpInfo::Reduces)) return 0;
  const Node &terms = graph[node.operands[0]];
  if (!holdsTermsOfProduct(terms)) return elementCount(terms.shape);
  if (!isLargeProduct(graph, node) || terms.shape[terms.rank() - 3] == 1) return 0;
  return floorDiv(elementCount(terms.shape), kMultiplicationsPerElement);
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
