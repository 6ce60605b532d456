#include "graph/ir/emit.h"
#include "graph/ops/library_op.h"
#include "graph/passes/passes.h"

#include <llvm/ADT/Hashing.h>

#include <unordered_map>

namespace sot::graph {
namespace {

struct NodeHash {
  size_t operator()(const Node &node) const {
    llvm::hash_code code =
        llvm::hash_combine(node.op, node.library, node.dtype, llvm::ArrayRef(node.operands),
                           llvm::ArrayRef(node.ints));
    for (const Dim &size : node.shape) code = hash_combine(code, size.hash());
    for (const Dim &dim : node.dims) code = hash_combine(code, dim.hash());
    return code;
  }
};

std::vector<NodeId> mergeEqualNodes(Graph &graph, bool onlyViews) {
  std::unordered_map<Node, NodeId, NodeHash> first;
  return rewrite(graph, [&](Graph &result, Node node, NodeId) {
    if (onlyViews && !node.is(OpInfo::View)) return result.add(std::move(node));
    Node key = node;
    if (key.is(OpInfo::Commutative) && key.operands[0] > key.operands[1])
      std::swap(key.operands[0], key.operands[1]);
    const auto [entry, isNew] = first.try_emplace(std::move(key));
    if (isNew) entry->second = result.add(std::move(node));
    return entry->second;
  });
}

} // namespace

void dropCustomGradients(Graph &graph) {
  rewrite(graph, [](Graph &result, Node node, NodeId) {
    return node.op == Op::CustomGradient ? node.operands[0] : result.add(std::move(node));
  });
}

void removeDeadNodes(Graph &graph) {
  std::vector<bool> live(graph.nodes.size());
  graph.forEachRoot([&](NodeId root) { live[root] = true; });
  for (size_t id = live.size(); id-- > 0;)
    if (live[id])
      for (NodeId operand : graph[id].operands) live[operand] = true;
  rewrite(graph, [&](Graph &result, Node node, NodeId old) {
    return live[old] ? result.add(std::move(node)) : NodeId();
  });
}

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

void mergeDuplicates(Graph &graph) { mergeEqualNodes(graph, false); }

std::vector<NodeId> mergeViews(Graph &graph) { return mergeEqualNodes(graph, true); }

void simplifyViews(Graph &graph) {
  rewrite(graph, [](Graph &result, Node node, NodeId) {
    if (node.is(OpInfo::View)) return addView(result, node.operands[0], node);
    if (node.is(OpInfo::Reduces)) return addReduce(result, node.op, node.operands[0], node.ints);
    if (node.op == Op::Concat) return addConcat(result, node.operands, node.axis());
    return result.add(std::move(node));
  });
}

} // namespace sot::graph
