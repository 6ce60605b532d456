#include "graph/ir/emit.h"

#include "graph/ir/literal.h"

#include <llvm/ADT/STLExtras.h>

// Adding a node may move the others, so these functions work on copies. That is also why they
// take sizes by value.
// NOLINTBEGIN(performance-unnecessary-value-param, performance-unnecessary-copy-initialization)

namespace sot::graph {
namespace {

/// Whether `a <= b` for all values of the symbols.
bool surelyAtMost(const Dim &a, const Dim &b) {
  const Dim gap = b - a;
  return gap.isConstant() && gap.constant() >= 0;
}

/// The parts of `concat` that make up [start, start + length) on its own axis, if the symbols do
/// not affect which they are.
std::optional<llvm::SmallVector<NodeId, 4>> cutParts(Graph &graph, const Node &concat, Dim start,
                                                     Dim length, Cut cut, bool onePartOnly) {
  const size_t axis = concat.axis();
  llvm::SmallVector<NodeId, 4> parts;
  for (const NodeId &part : concat.operands) {
    const Dim size = graph[part].shape[axis];
    if (parts.empty() && surelyAtMost(size, start)) {
      start -= size;
      continue;
    }
    const bool isLast = &part == &concat.operands.back();
    if (isLast || surelyAtMost(start + length, size)) {
      parts.push_back(addSlice(graph, part, axis, start, length, 1, cut));
      return parts;
    }
    if (onePartOnly || !surelyAtMost(size, start + length)) break;
    if (start != 0 && !surelyAtMost(start, size)) break;
    parts.push_back(addSlice(graph, part, axis, start, size - start, 1, cut));
    length -= size - start;
    start = 0;
  }
  return std::nullopt;
}

std::optional<NodeId> sliceConcat(Graph &graph, const Node &concat, size_t axis, const Dim &start,
                                  const Dim &length, const Dim &step, Cut cut) {
  const bool distribute =
      cut == Cut::Always || 2 * graph.estimate(length) <= graph.estimate(concat.shape[axis]);
  if (axis == concat.axis()) {
    if (step != 1) return std::nullopt;
    const auto parts = cutParts(graph, concat, start, length, cut, !distribute);
    return parts ? std::optional(addConcat(graph, *parts, axis)) : std::nullopt;
  }
  if (!distribute) return std::nullopt;
  llvm::SmallVector<NodeId, 4> parts;
  for (NodeId part : concat.operands)
    parts.push_back(addSlice(graph, part, axis, start, length, step, cut));
  return addConcat(graph, parts, concat.axis());
}

} // namespace

NodeId addReshape(Graph &graph, NodeId source, Shape shape) {
  if (graph[source].op == Op::Reshape) source = graph[source].operands[0];
  if (graph[source].shape == shape) return source;
  return graph.add({Op::Reshape, graph[source].dtype, std::move(shape), {source}});
}

NodeId addPermute(Graph &graph, NodeId source, llvm::ArrayRef<int64_t> order) {
  Node node{Op::Permute, graph[source].dtype, {}, {source}, {order.begin(), order.end()}};
  for (int64_t axis : order) node.shape.push_back(graph[source].shape[axis]);
  if (const Node &inner = graph[source]; inner.op == Op::Permute) {
    for (int64_t &axis : node.ints) axis = inner.ints[axis];
    node.operands = inner.operands;
  }
  return llvm::is_sorted(node.ints) ? node.operands[0] : graph.add(std::move(node));
}

NodeId addUnpermute(Graph &graph, NodeId source, const Node &view) {
  llvm::SmallVector<int64_t, 4> inverse(view.rank());
  for (auto [to, from] : llvm::enumerate(view.ints)) inverse[from] = static_cast<int64_t>(to);
  return addPermute(graph, source, inverse);
}

NodeId addSlice(Graph &graph, NodeId source, size_t axis, Dim start, Dim length, Dim step,
                Cut cut) {
  const Node inner = graph[source];
  if (length == 1) step = 1;
  if (start == 0 && step == 1 && length == inner.shape[axis]) return source;
  if (inner.op == Op::Slice && inner.axis() == axis)
    return addSlice(graph, inner.operands[0], axis, inner.dims[0] + start * inner.dims[1], length,
                    step * inner.dims[1], cut);
  if (inner.op == Op::Concat && length != 0)
    if (auto result = sliceConcat(graph, inner, axis, start, length, step, cut)) return *result;
  Node node{Op::Slice,    inner.dtype, inner.shape, {source}, {static_cast<int64_t>(axis)},
            {start, step}};
  node.shape[axis] = length;
  return graph.add(std::move(node));
}

NodeId addBroadcast(Graph &graph, NodeId source, Shape shape) {
  if (graph[source].rank() == 0) source = addReshape(graph, source, Shape(shape.size(), 1));
  if (graph[source].shape == shape) return source;
  if (graph[source].op == Op::Broadcast) source = graph[source].operands[0];
  return graph.add({Op::Broadcast, graph[source].dtype, std::move(shape), {source}});
}

NodeId addView(Graph &graph, NodeId source, const Node &view, Cut cut) {
  switch (view.op) {
  case Op::Reshape: return addReshape(graph, source, view.shape);
  case Op::Permute: return addPermute(graph, source, view.ints);
  case Op::Broadcast: return addBroadcast(graph, source, view.shape);
  default:
    return addSlice(graph, source, view.axis(), view.dims[0], view.shape[view.axis()], view.dims[1],
                    cut);
  }
}

NodeId addConcat(Graph &graph, llvm::ArrayRef<NodeId> parts, size_t axis) {
  const Node &first = graph[parts[0]];
  Node node{Op::Concat, first.dtype, first.shape, {}, {static_cast<int64_t>(axis)}};
  node.shape[axis] = 0;
  for (NodeId part : parts) {
    if (graph[part].shape[axis] == 0) continue;
    node.shape[axis] += graph[part].shape[axis];
    node.operands.push_back(part);
  }
  if (node.operands.empty()) return parts[0];
  return node.operands.size() == 1 ? node.operands[0] : graph.add(std::move(node));
}

NodeId addReduce(Graph &graph, Op op, NodeId source, llvm::ArrayRef<int64_t> axes) {
  if (axes.empty()) return source;
  Node node{op, graph[source].dtype, graph[source].shape, {source}, {axes.begin(), axes.end()}};
  for (int64_t axis : axes) node.shape[axis] = 1;
  if (graph[source].isEmpty())
    return addFilled(graph, node.dtype, node.shape, identityLiteral(op, node.dtype));
  return graph.add(std::move(node));
}

NodeId addElementwise(Graph &graph, Op op, llvm::ArrayRef<NodeId> operands) {
  const Node &last = graph[operands.back()];
  const DType dtype = info(op).is(OpInfo::Tests) ? DType::Bool : last.dtype;
  return graph.add({op, dtype, last.shape, {operands.begin(), operands.end()}});
}

NodeId addCast(Graph &graph, NodeId source, DType dtype) {
  if (graph[source].dtype == dtype) return source;
  return graph.add({Op::Cast, dtype, graph[source].shape, {source}});
}

void addTo(Graph &graph, std::optional<NodeId> &total, NodeId term) {
  if (!total) {
    total = term;
    return;
  }
  const DType dtype = graph[term].dtype;
  const NodeId terms[] = {addCast(graph, *total, widened(dtype)),
                          addCast(graph, term, widened(dtype))};
  total = addCast(graph, addElementwise(graph, Op::Add, terms), dtype);
}

NodeId addFilled(Graph &graph, DType dtype, Shape shape, int64_t literal) {
  const NodeId constant = graph.add({Op::Constant, widened(dtype), {}, {}, {literal}});
  return addBroadcast(graph, addCast(graph, constant, dtype), std::move(shape));
}

std::optional<int64_t> fillingLiteral(const Graph &graph, NodeId id) {
  while (graph[id].is(OpInfo::View)) id = graph[id].operands[0];
  const Node &node = graph[id];
  if (node.op == Op::Size && node.dims[0].isConstant()) return node.dims[0].constant();
  return node.op == Op::Constant ? std::optional(node.ints[0]) : std::nullopt;
}

} // namespace sot::graph

// NOLINTEND(performance-unnecessary-value-param, performance-unnecessary-copy-initialization)
