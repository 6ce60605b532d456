#include "graph/passes/passes.h"

#include <llvm/ADT/STLExtras.h>

namespace sot::graph {
namespace {

NodeId convert(Graph &graph, NodeId value, DType dtype) {
  if (graph[value].dtype == dtype) return value;
  // Each element is converted once.
  if (Node node = graph[value]; node.op == Op::Broadcast) {
    node.operands[0] = convert(graph, node.operands[0], dtype);
    node.dtype = dtype;
    return graph.add(std::move(node));
  }
  return graph.add({Op::Cast, dtype, graph[value].shape, {value}});
}

bool onlyMoves(const Node &node) {
  return node.is(OpInfo::View) || node.op == Op::Concat || node.op == Op::Gather ||
         node.op == Op::Select || node.op == Op::CustomGradient;
}

/// `before` is the node as it was. Some of its f64 operands are f32 by now.
NodeId narrow(const Graph &graph, const Node &before, Graph &result, Node node) {
  if (node.op == Op::Cast) {
    const bool isNarrow = result[node.operands[0]].dtype == DType::F32;
    return isNarrow && isFloat(node.dtype) ? node.operands[0] : result.add(std::move(node));
  }
  llvm::SmallVector<NodeId *, 3> floats;
  for (auto [old, now] : llvm::zip(before.operands, node.operands))
    if (graph[old].dtype == DType::F64) floats.push_back(&now);
  const auto isWide = [&](const NodeId *value) { return result[*value].dtype == DType::F64; };
  const bool staysWide = onlyMoves(node) ? llvm::any_of(floats, isWide)
                                         : node.is(OpInfo::Tests) && llvm::all_of(floats, isWide);
  const DType dtype = staysWide ? DType::F64 : DType::F32;
  for (NodeId *value : floats) *value = convert(result, *value, dtype);
  if (node.dtype == DType::F64 && !floats.empty()) node.dtype = dtype;
  return result.add(std::move(node));
}

} // namespace

void narrowFloats(Graph &graph) {
  std::vector<DType> outputs;
  outputs.reserve(graph.outputs.size());
  for (const Graph::Output &output : graph.outputs) outputs.push_back(graph[output.value].dtype);
  rewrite(graph, [&](Graph &result, Node node, NodeId old) {
    return narrow(graph, graph[old], result, std::move(node));
  });
  for (auto [output, dtype] : llvm::zip(graph.outputs, outputs))
    output.value = convert(graph, output.value, dtype);
  for (Graph::Store &store : graph.stores)
    store.value = convert(graph, store.value, graph[store.target].dtype);
}

} // namespace sot::graph
