#include "graph/ops/library_op.h"

#include "graph/ops/window.h"
#include "graph/runtime/library/kernels.h"

namespace sot::graph {
namespace {

/// Smaller, narrower or shallower products are better off as loops, fused with their neighbours.
constexpr double kMaxFusedMultiplications = 1 << 16, kMinSide = 2, kMinLongSide = 8, kMinDepth = 5;
/// The elements of a matrix that no core's own cache holds for long, and of a row that is worth
/// streaming.
constexpr double kMinStreamed = 1 << 17, kMinStreamedRow = 256;
/// Fused with its addition, and without loads or stores of its own.
constexpr int64_t kMultiplicationsPerOperation = 4;

ShapedRef withoutAxis(ShapedRef tensor, size_t axis) {
  tensor.shape.erase(tensor.shape.begin() + axis);
  tensor.place.strides.erase(tensor.place.strides.begin() + axis);
  return tensor;
}

void planProduct(const Graph &graph, const Node &sum, PlaceOperand place, LibraryCall &routine) {
  const Node &terms = graph[sum.operands[0]];
  routine.operands = {withoutAxis({terms.shape, place(terms.operands[0], 0)}, terms.rank() - 1),
                      withoutAxis({terms.shape, place(terms.operands[1], 0)}, terms.rank() - 3)};
  routine.attributes = {terms.ints[0] == kFiniteProduct ? 1 : 0};
  // With few rows, reading the other operand is most of the work.
  routine.work = floorDiv(elementCount(terms.shape), kMultiplicationsPerOperation) +
                 elementCount(routine.operands[1].shape);
}

void planWindows(const Graph &graph, const Node &node, PlaceOperand place, LibraryCall &routine) {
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
  if (node.op != Op::Conv) return;

  const Shape &filters = graph[node.operands[1]].shape;
  const MemRef dense = place(node.operands[1], 3);
  const int64_t groups = node.ints.back();
  const Dim outputs = floorDiv(filters[0], groups);
  routine.operands.push_back(
      {{groups, outputs, filters[1] * (y.taps * x.taps)},
       {dense.buffer, dense.offset, {outputs * dense.strides[0], dense.strides[0], 1}}});
  routine.work = floorDiv(routine.work, kMultiplicationsPerOperation) +
                 elementCount(node.shape) * (y.taps * x.taps);
}

void planAttention(const Graph &graph, const Node &node, PlaceOperand place, LibraryCall &routine) {
  for (const NodeId id : node.operands) routine.operands.push_back({graph[id].shape, place(id, 0)});
  routine.attributes = {std::ssize(node.operands) - 4, node.ints[0]};
  const Shape &keys = graph[node.operands[1]].shape;
  const Dim features = keys.back() + node.shape.back();
  routine.extraScratchFloats = features * library::kAttentionFloatsPerFeature;
  routine.work = floorDiv(countTerms(graph, node), kMultiplicationsPerOperation);
}

void planScatter(const Graph &graph, const Node &node, PlaceOperand place, LibraryCall &routine) {
  // A routine's offsets count f32 elements.
  auto floatsIn = [](DType dtype) { return itemSize(dtype) / itemSize(DType::F32); };
  auto addOperand = [&](NodeId id, const Shape &shape) {
    const MemRef dense = place(id, graph[id].rank());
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
  if (layer.op == Op::Conv) return results * elementCount(second.drop_front());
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
    const auto matrix = memRefInInput(graph, terms.operands[1]);
    return matrix && matrix->strides.back() == 1;
  };
  return repeatsAlong(terms.operands[0], depthAxis + 1) &&
         (repeatsAlong(terms.operands[1], depthAxis - 1) || streamsMatrix()) &&
         size(depthAxis) >= kMinDepth &&
         std::max(size(depthAxis - 1), size(depthAxis + 1)) >= kMinLongSide &&
         graph.estimate(elementCount(terms.shape)) > kMaxFusedMultiplications;
}

bool isLibraryCall(const Graph &graph, const Node &node) {
  return isLibraryOp(node) || node.op == Op::Scatter || isLargeProduct(graph, node);
}

Shape libraryShape(const Node &node) {
  Shape shape = node.shape;
  if (node.op == Op::Attention) return shape;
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

bool canWrite(const Node &node, const MemRef &out) {
  return node.op == Op::ReduceSum || node.op == Op::Attention || out.strides.back() == 1 ||
         libraryShape(node).back() == 1;
}

LibraryCall planLibraryCall(const Graph &graph, const Node &node, const MemRef &out,
                            PlaceOperand place) {
  const char *kernel = node.op == Op::ReduceSum   ? "matmul"
                       : node.op == Op::Attention ? "attention"
                       : node.op == Op::Scatter   ? "scatter"
                       : node.op == Op::Conv      ? "conv"
                                                  : "max_pool";
  LibraryCall routine{node.op, kernel, {libraryShape(node), out}};
  const auto plan = node.op == Op::ReduceSum   ? planProduct
                    : node.op == Op::Attention ? planAttention
                    : node.op == Op::Scatter   ? planScatter
                                               : planWindows;
  plan(graph, node, place, routine);
  return routine;
}

} // namespace sot::graph
