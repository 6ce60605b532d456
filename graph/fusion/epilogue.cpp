#include "graph/fusion/epilogue.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/STLExtras.h>

#include <set>

namespace sot::graph {
namespace {

/// These keep the search short, and the kernel within library::Epilogue::kMaxParameters.
constexpr size_t kMaxSearched = 96;
constexpr int64_t kMaxOperands = 12;

bool keepsPositions(const Node &node) {
  return node.is(OpInfo::Elementwise) || node.op == Op::Reshape;
}

/// The constant or the scalar argument that fills a tensor.
const Node *fillingOf(const Graph &graph, NodeId id) {
  while (graph[id].is(OpInfo::View)) id = graph[id].operands[0];
  return graph[id].op == Op::Constant || graph[id].op == Op::Scalar ? &graph[id] : nullptr;
}

} // namespace

std::optional<Tail> findTail(const Graph &graph, llvm::ArrayRef<Traits> traits, NodeId last) {
  if (!graph[last].is(OpInfo::Elementwise)) return std::nullopt;
  // Going backwards, a node is private to `last` if all its users have been found to be.
  llvm::DenseMap<NodeId, unsigned> uses{{last, traits[last].uses}};
  std::set<NodeId, std::greater<>> pending{last};
  llvm::SmallVector<NodeId, 16> inner;
  std::optional<NodeId> call;
  while (!call && !pending.empty() && inner.size() < kMaxSearched) {
    const NodeId id = pending.extract(pending.begin()).value();
    const Node &node = graph[id];
    if (uses[id] != traits[id].uses || traits[id].inInput) continue;
    if (node.is(OpInfo::TakesEpilogue)) call = id;
    if (!keepsPositions(node)) continue;
    inner.push_back(id);
    for (const NodeId operand : node.operands) {
      ++uses[operand];
      pending.insert(operand);
    }
  }
  if (!call || graph[*call].dtype != graph[last].dtype) return std::nullopt;

  Tail tail{*call};
  auto isComputed = [&](NodeId id) { return id == *call || llvm::is_contained(tail.steps, id); };
  for (const NodeId id : llvm::reverse(inner)) {
    if (llvm::none_of(graph[id].operands, isComputed)) continue;
    tail.steps.push_back(id);
    for (const NodeId operand : graph[id].operands)
      if (!isComputed(operand) && !llvm::is_contained(tail.leaves, operand))
        tail.leaves.push_back(operand);
  }
  auto isParameter = [&](NodeId id) {
    const Node *filling = fillingOf(graph, id);
    return !filling || filling->op == Op::Scalar;
  };
  if (llvm::count_if(tail.leaves, isParameter) > kMaxOperands) return std::nullopt;
  return tail;
}

std::optional<Epilogue> formEpilogue(const Graph &graph, const Tail &tail,
                                     llvm::function_ref<MemRef(NodeId)> place) {
  const Shape shape = libraryOp(graph[tail.call]).writtenShape(graph[tail.call]);
  // Over blocks of one element the kernel's two loops would be merged, and a library kernel needs
  // both.
  if (shape.back() == 1 && shape[shape.size() - 2] == 1) return std::nullopt;
  Epilogue epilogue;
  llvm::DenseMap<NodeId, NodeId> positions;
  auto add = [&](NodeId id, Node node) {
    positions[id] = epilogue.nodes.size();
    epilogue.nodes.push_back(std::move(node));
  };
  add(tail.call, {Op::Input, graph[tail.call].dtype, {}, {}, {0}});
  for (const NodeId leaf : tail.leaves) {
    if (const Node *filling = fillingOf(graph, leaf)) {
      add(leaf, *filling);
      continue;
    }
    auto lined = reshapeMemRef(place(leaf), graph[leaf].shape, shape);
    if (!lined) return std::nullopt;
    epilogue.operands.push_back(std::move(*lined));
    add(leaf, {Op::Input, graph[leaf].dtype, {}, {}, {std::ssize(epilogue.operands)}});
  }
  for (const NodeId step : tail.steps) {
    Node node = graph[step];
    for (NodeId &operand : node.operands) operand = positions[operand];
    if (node.op == Op::Reshape)
      positions[step] = node.operands[0];
    else
      add(step, std::move(node));
  }
  return epilogue;
}

} // namespace sot::graph
