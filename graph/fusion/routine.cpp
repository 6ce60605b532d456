#include "graph/fusion/routine.h"

#include "graph/routines/routines.h"
#include "graph/window.h"

namespace sot::graph {
namespace {

/// Smaller, narrower or shallower products are better off as loops, fused with their neighbours.
constexpr double kMaxFusedMultiplications = 1 << 16, kMinSide = 2, kMinLongSide = 8, kMinDepth = 5;
/// The elements of a matrix that no core's own cache holds for long, and of a row that is worth
/// streaming.
constexpr double kMinStreamed = 1 << 17, kMinStreamedRow = 256;
/// Fused with its addition, and without loads or stores of its own.
constexpr int64_t kMultiplicationsPerOperation = 4;

Placed withoutAxis(Placed tensor, size_t axis) {
  tensor.shape.erase(tensor.shape.begin() + axis);
  tensor.place.strides.erase(tensor.place.strides.begin() + axis);
  return tensor;
}

void planProduct(const Graph &graph, const Node &sum, PlaceOperand place, Routine &routine) {
  const Node &terms = graph[sum.operands[0]];
  routine.operands = {withoutAxis({terms.shape, place(terms.operands[0], 0)}, terms.rank() - 1),
                      withoutAxis({terms.shape, place(terms.operands[1], 0)}, terms.rank() - 3)};
  routine.attributes = {terms.ints[0] == kFiniteProduct ? 1 : 0};
  // With few rows, reading the other operand is most of the work.
  routine.work = floorDiv(elementCount(terms.shape), kMultiplicationsPerOperation) +
                 elementCount(routine.operands[1].shape);
}

void planWindows(const Graph &graph, const Node &node, PlaceOperand place, Routine &routine) {
  const Shape &images = graph[node.operands[0]].shape;
  routine.operands = {{images, place(node.operands[0], 1)}};
  const auto [y, x] = windowOf(node);
  for (auto [axis, window] : {std::pair{2, y}, std::pair{3, x}})
    routine.attributes.append({images[axis], node.shape[axis], window.taps, window.stride,
                               window.dilation, window.before});
  // A band of one plane takes a few windows' height in whole rows.
  const int64_t bandRows = 5 * y.span() + y.stride;
  routine.extraScratchFloats = (node.shape[3] * x.stride + x.span()) * (2 * bandRows);
  routine.work = countTerms(graph, node);
  if (node.op != Op::Convolve) return;

  const Shape &filters = graph[node.operands[1]].shape;
  const Place dense = place(node.operands[1], 3);
  const int64_t groups = node.ints.back();
  const Dim outputs = floorDiv(filters[0], groups);
  routine.operands.push_back(
      {{groups, outputs, filters[1] * (y.taps * x.taps)},
       {dense.buffer, dense.offset, {outputs * dense.strides[0], dense.strides[0], 1}}});
  routine.work = floorDiv(routine.work, kMultiplicationsPerOperation) +
                 elementCount(node.shape) * (y.taps * x.taps);
}

void planAttention(const Graph &graph, const Node &node, PlaceOperand place, Routine &routine) {
  for (const NodeId id : node.operands) routine.operands.push_back({graph[id].shape, place(id, 0)});
  routine.attributes = {std::ssize(node.operands) - 4, node.ints[0]};
  const Shape &keys = graph[node.operands[1]].shape;
  const Dim features = keys.back() + node.shape.back();
  routine.extraScratchFloats = features * routines::kAttentionFloatsPerFeature;
  routine.work = floorDiv(countTerms(graph, node), kMultiplicationsPerOperation);
}

void planScatter(const Graph &graph, const Node &node, PlaceOperand place, Routine &routine) {
  // A routine's offsets count f32 elements.
  auto floatsIn = [](DType dtype) { return itemSize(dtype) / itemSize(DType::F32); };
  auto addOperand = [&](NodeId id, const Shape &shape) {
    const Place dense = place(id, graph[id].rank());
    routine.operands.push_back(
        {shape, {dense.buffer, dense.offset * floatsIn(graph[id].dtype), rowMajorStrides(shape)}});
  };
  Shape slices = routine.out.shape;
  slices[1] = elementCount(graph[node.operands[1]].shape);
  addOperand(node.operands[0], slices);
  addOperand(node.operands[1], {slices[1]});
  routine.out.place.offset *= floatsIn(node.dtype);
  routine.attributes = {itemSize(node.dtype)};
  routine.work = elementCount(node.shape) + elementCount(slices) * info(node.op).cost;
}

} // namespace

Dim countTerms(const Graph &graph, const Node &layer) {
  const Dim results = elementCount(layer.shape);
  if (layer.op == Op::MaxPool) return results * (windowOf(layer)[0].taps * windowOf(layer)[1].taps);
  const llvm::ArrayRef<Dim> second = graph[layer.operands[1]].shape;
  if (layer.op == Op::Convolve) return results * elementCount(second.drop_front());
  return (elementCount(graph[layer.operands[0]].shape) + results) * second[second.size() - 2];
}

bool isLargeProduct(const Graph &graph, const Node &node) {
  if (node.op != Op::ReduceSum || node.dtype != DType::F32 || node.rank() < 3) return false;
  const Node &terms = graph[node.operands[0]];
  const size_t depthAxis = node.rank() - 2;
  if (terms.op != Op::Mul || terms.ints.empty() || node.ints.size() != 1 ||
      node.axis() != depthAxis)
    return false;
  auto size = [&](size_t axis) { return graph.estimate(terms.shape[axis]); };
  auto repeatsAlong = [&](NodeId id, size_t axis) {
    return graph[id].op == Op::Broadcast && graph[graph[id].operands[0]].shape[axis] == 1 &&
           size(axis) >= kMinSide;
  };
  // Loops would walk down the columns of a matrix that one row multiplies.
  auto streamsMatrix = [&] {
    if (terms.shape[depthAxis - 1] != 1 || size(depthAxis) * size(depthAxis + 1) < kMinStreamed ||
        size(depthAxis + 1) < kMinStreamedRow)
      return false;
    const auto matrix = placeInInput(graph, terms.operands[1]);
    return matrix && matrix->strides.back() == 1;
  };
  return repeatsAlong(terms.operands[0], depthAxis + 1) &&
         (repeatsAlong(terms.operands[1], depthAxis - 1) || streamsMatrix()) &&
         size(depthAxis) >= kMinDepth &&
         std::max(size(depthAxis - 1), size(depthAxis + 1)) >= kMinLongSide &&
         graph.estimate(elementCount(terms.shape)) > kMaxFusedMultiplications;
}

bool isRoutine(const Graph &graph, const Node &node) {
  return isLayer(node) || node.op == Op::Scatter || isLargeProduct(graph, node);
}

Shape routineShape(const Node &node) {
  Shape shape = node.shape;
  if (node.op == Op::Attend) return shape;
  if (node.op == Op::Scatter) {
    const llvm::ArrayRef<Dim> sizes = shape;
    return {elementCount(sizes.take_front(node.axis())), sizes[node.axis()],
            elementCount(sizes.drop_front(node.axis() + 1))};
  }
  // A product's depth is 1 by now, and the rows of an image follow one another.
  const Dim last = shape.pop_back_val();
  shape.back() *= last;
  return shape;
}

bool canWrite(const Node &node, const Place &out) {
  return node.op == Op::ReduceSum || node.op == Op::Attend || out.strides.back() == 1 ||
         routineShape(node).back() == 1;
}

Routine planRoutine(const Graph &graph, const Node &node, const Place &out, PlaceOperand place) {
  Routine routine{node.op, {routineShape(node), out}};
  const auto plan = node.op == Op::ReduceSum ? planProduct
                    : node.op == Op::Attend  ? planAttention
                    : node.op == Op::Scatter ? planScatter
                                             : planWindows;
  plan(graph, node, place, routine);
  return routine;
}

} // namespace sot::graph
