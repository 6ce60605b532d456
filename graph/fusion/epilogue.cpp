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

std::optional<Callee> formEpilogue(const Graph &graph, const Tail &tail, const ShapedRef &out,
                                   llvm::function_ref<MemRef(NodeId)> place) {
  // Over blocks of one element the kernel's two loops would be merged, and a library kernel needs
  // both.
  if (out.shape.back() == 1 && out.shape[out.shape.size() - 2] == 1) return std::nullopt;
  Callee epilogue;
  Function &function = epilogue.function;
  auto load = [&](const MemRef &memRef, DType dtype) {
    const ValueId buffer = epilogue.addParameter(memRef, dtype);
    return function.append(0, {.kind = Operation::Load, .dtype = dtype, .buffer = buffer});
  };
  llvm::DenseMap<NodeId, ValueId> values{{tail.call, load(out.memRef, out.dtype)}};
  for (const NodeId leaf : tail.leaves) {
    const Node *filling = fillingOf(graph, leaf);
    const DType dtype = graph[leaf].dtype;
    if (!filling) {
      const auto lined = reshapeMemRef(place(leaf), graph[leaf].shape, out.shape);
      if (!lined) return std::nullopt;
      values[leaf] = load(*lined, dtype);
    } else if (filling->op == Op::Scalar) {
      const auto number = static_cast<unsigned>(filling->ints[0]);
      values[leaf] = epilogue.addParameter({{BufferRef::Scalar, number}}, dtype);
    } else {
      values[leaf] =
          function.append(0, {Operation::Constant, dtype, Op::Constant, {}, filling->ints[0]});
    }
  }
  for (const NodeId step : tail.steps) {
    Operation apply{Operation::Apply, graph[step].dtype, graph[step].op};
    for (const NodeId operand : graph[step].operands) apply.operands.push_back(values[operand]);
    values[step] = apply.op == Op::Reshape ? apply.operands[0] : function.append(0, apply);
  }
  function.append(0, {.kind = Operation::Store,
                      .dtype = out.dtype,
                      .operands = {values[tail.steps.back()]},
                      .buffer = function.parameters[0]});
  return epilogue;
}

} // namespace sot::graph
