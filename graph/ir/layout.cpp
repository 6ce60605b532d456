#include "graph/ir/layout.h"

#include <llvm/ADT/STLExtras.h>

#include <cmath>
#include <numeric>
#include <utility>

namespace sot::graph {
namespace {

Axes longAxes(llvm::ArrayRef<Dim> shape) {
  Axes axes;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    if (shape[axis] != 1) axes.push_back(axis);
  return axes;
}

} // namespace

Shape denseStrides(llvm::ArrayRef<Dim> shape, llvm::ArrayRef<size_t> order) {
  Shape strides(shape.size());
  Dim filled = 1;
  for (const size_t axis : llvm::reverse(order))
    strides[axis] = std::exchange(filled, filled * shape[axis]);
  return strides;
}

llvm::SmallVector<AxisGroup, 4> reshapeGroups(llvm::ArrayRef<Dim> from, llvm::ArrayRef<Dim> to) {
  llvm::SmallVector<AxisGroup, 4> groups;
  Axes fromLeft = longAxes(from), toLeft = longAxes(to);
  while (!fromLeft.empty() || !toLeft.empty()) {
    AxisGroup &group = groups.emplace_back();
    Dim fromCount = 1, toCount = 1;
    do {
      const bool fromIsBehind = fromCount.isConstant() && toCount.isConstant()
                                    ? fromCount.constant() <= toCount.constant()
                                    : exactQuotient(toCount, fromCount).has_value();
      if (toLeft.empty() || (fromIsBehind && !fromLeft.empty())) {
        group.from.insert(group.from.begin(), fromLeft.pop_back_val());
        fromCount *= from[group.from[0]];
      } else {
        group.to.insert(group.to.begin(), toLeft.pop_back_val());
        toCount *= to[group.to[0]];
      }
    } while (fromCount != toCount && !(fromLeft.empty() && toLeft.empty()));
  }
  return groups;
}

std::optional<MemRef> reshapeMemRef(MemRef memRef, llvm::ArrayRef<Dim> from,
                                    llvm::ArrayRef<Dim> to) {
  Shape strides(to.size(), 0);
  for (const AxisGroup &group : reshapeGroups(from, to)) {
    if (group.from.empty()) continue;
    for (auto [outer, inner] : llvm::zip(group.from, llvm::drop_begin(group.from)))
      if (memRef.strides[outer] != memRef.strides[inner] * from[inner]) return std::nullopt;
    Dim stride = memRef.strides[group.from.back()];
    for (size_t axis : llvm::reverse(group.to)) {
      strides[axis] = stride;
      stride *= to[axis];
    }
  }
  memRef.strides = std::move(strides);
  return memRef;
}

std::optional<MemRef> memRefOfView(const Graph &graph, const Node &view, const MemRef &source) {
  const Shape &from = graph[view.operands[0]].shape;
  MemRef memRef = source;
  switch (view.op) {
  case Op::Reshape: return reshapeMemRef(source, from, view.shape);
  case Op::Permute:
    for (auto [stride, axis] : llvm::zip(memRef.strides, view.ints)) stride = source.strides[axis];
    return memRef;
  case Op::Slice:
    memRef.offset += view.dims[0] * memRef.strides[view.axis()];
    memRef.strides[view.axis()] *= view.dims[1];
    return memRef;
  default:
    for (auto [stride, size] : llvm::zip(memRef.strides, from))
      if (size == 1) stride = 0;
    return memRef;
  }
}

std::optional<MemRef> memRefInInput(const Graph &graph, NodeId id) {
  llvm::SmallVector<NodeId, 8> views;
  for (; graph[id].is(OpInfo::View); id = graph[id].operands[0]) views.push_back(id);
  const Node &input = graph[id];
  if (input.op != Op::Input) return std::nullopt;
  std::optional<MemRef> memRef = MemRef{{BufferRef::Input, static_cast<unsigned>(input.ints[0])},
                                        0,
                                        Shape(input.dims.begin(), input.dims.end())};
  for (NodeId view : llvm::reverse(views))
    if (memRef) memRef = memRefOfView(graph, graph[view], *memRef);
  return memRef;
}

Axes LayoutHint::order() const {
  Axes axes(strides.size());
  std::iota(axes.begin(), axes.end(), 0);
  // Broadcast axes stay where they are, and the others are sorted around them.
  Axes known;
  for (size_t axis : axes)
    if (strides[axis] != 0) known.push_back(axis);
  llvm::sort(known, [&](size_t a, size_t b) {
    return strides[a] != strides[b] ? strides[a] > strides[b] : a < b;
  });
  size_t next = 0;
  for (size_t &axis : axes)
    if (strides[axis] != 0) axis = known[next++];
  return axes;
}

namespace {

LayoutHint fromStrides(const Graph &graph, const Node &node, llvm::ArrayRef<Dim> strides) {
  LayoutHint hint{{}, 1};
  for (auto [size, stride] : llvm::zip(node.shape, strides)) {
    hint.strides.push_back(size == 1 ? 0 : std::abs(graph.estimate(stride)));
    if (stride != 0) hint.footprint *= graph.estimate(size);
  }
  return hint;
}

LayoutHint guessLayout(const Graph &graph, const Node &node, llvm::ArrayRef<LayoutHint> earlier) {
  if (node.op == Op::Input) return fromStrides(graph, node, node.dims);
  if (node.is(OpInfo::Source) || llvm::is_contained({Op::Gather, Op::Library, Op::Result}, node.op))
    return fromStrides(graph, node, rowMajorStrides(node.shape));

  const LayoutHint &source = earlier[*llvm::max_element(node.operands, [&](NodeId a, NodeId b) {
    return earlier[a].footprint < earlier[b].footprint;
  })];
  LayoutHint hint = source;
  hint.footprint = std::min(source.footprint, graph.estimate(elementCount(node.shape)));
  if (node.op == Op::Permute)
    for (auto [stride, axis] : llvm::zip(hint.strides, node.ints)) stride = source.strides[axis];
  if (node.op == Op::Reshape) {
    hint.strides.assign(node.rank(), 0);
    for (const AxisGroup &group : reshapeGroups(graph[node.operands[0]].shape, node.shape)) {
      double stride = group.from.empty() ? 0 : source.strides[group.from.back()];
      for (size_t axis : llvm::reverse(group.to)) {
        hint.strides[axis] = stride;
        stride *= graph.estimate(node.shape[axis]);
      }
    }
  }
  for (auto [stride, size] : llvm::zip(hint.strides, node.shape))
    if (size == 1) stride = 0;
  return hint;
}

} // namespace

std::vector<LayoutHint> guessLayouts(const Graph &graph) {
  std::vector<LayoutHint> hints;
  hints.reserve(graph.nodes.size());
  for (const Node &node : graph.nodes) hints.push_back(guessLayout(graph, node, hints));
  return hints;
}

} // namespace sot::graph
