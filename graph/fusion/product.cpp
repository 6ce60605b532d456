#include "graph/fusion/product.h"

#include "graph/fusion/kernel.h"
#include "graph/runtime/matmul.h"

#include <cmath>

namespace sot::graph {
namespace {

/// Smaller or narrower products are better off as loops, fused with their neighbours.
constexpr double kMaxFusedMultiplications = 1 << 16, kMinSide = 8;
/// In the time of one multiplication: moving an element with and without transposing it.
constexpr double kTransposeCost = 16, kCopyCost = 8;
/// What a multiplication costs if the broadcast operand is read across its rows.
constexpr double kStridedCost = 1.5;
constexpr double kLanes = 16;
/// Fused with its addition, and without loads or stores of its own.
constexpr int64_t kMultiplicationsPerOperation = 4;

/// An operand, and the axis that it has and the other lacks.
struct Side {
  const Place *place;
  size_t axis;
};

double cost(const Product &product, const Graph &graph, Side packed, Side broadcast) {
  const size_t depthAxis = product.shape.size() - 2;
  const double rows = graph.estimate(product.shape[packed.axis]);
  const double columns = graph.estimate(product.shape[broadcast.axis]);
  const double depth = graph.estimate(product.shape[depthAxis]);
  auto move = [&](const Place &place) {
    return place.strides[packed.axis] == 1 ? kCopyCost : kTransposeCost;
  };
  const double multiplications = std::ceil(rows / kLanes) * kLanes * columns * depth;
  return multiplications * (broadcast.place->strides[depthAxis] == 1 ? 1 : kStridedCost) +
         rows * (depth * move(*packed.place) + columns * move(product.out));
}

Dim blocks(const Dim &size, int64_t block) { return floorDiv(size + (block - 1), block); }

} // namespace

bool isTiledProduct(const Graph &graph, const Node &node) {
  if (node.op != Op::ReduceSum || node.dtype != DType::F32 || node.rank() < 3) return false;
  const Node &terms = graph[node.operands[0]];
  const size_t depthAxis = node.rank() - 2;
  if (terms.op != Op::Mul || terms.ints.empty() || node.ints.size() != 1 ||
      node.axis() != depthAxis)
    return false;
  auto repeatsAlong = [&](NodeId id, size_t axis) {
    return graph[id].op == Op::Broadcast && graph[graph[id].operands[0]].shape[axis] == 1 &&
           graph.estimate(terms.shape[axis]) >= kMinSide;
  };
  return repeatsAlong(terms.operands[0], depthAxis + 1) &&
         repeatsAlong(terms.operands[1], depthAxis - 1) &&
         graph.estimate(elementCount(terms.shape)) > kMaxFusedMultiplications &&
         matmul::isAvailable();
}

Call bindProduct(const Product &product, const Graph &graph) {
  const Shape &shape = product.shape;
  const size_t depthAxis = shape.size() - 2, batchRank = depthAxis - 1;
  Side packed{&product.left, depthAxis - 1}, broadcast{&product.right, depthAxis + 1};
  if (cost(product, graph, broadcast, packed) < cost(product, graph, packed, broadcast))
    std::swap(packed, broadcast);

  Call call;
  auto addIntegers = [&](std::initializer_list<Dim> values) {
    for (const Dim &value : values) call.parameters.push_back({Parameter::Integer, {}, value});
  };
  auto addMatrix = [&](const Place &place, size_t rowAxis, size_t columnAxis) {
    call.parameters.push_back(
        {Parameter::Pointer, place.buffer, place.offset * itemSize(DType::F32)});
    addIntegers({place.strides[rowAxis], place.strides[columnAxis]});
  };
  addMatrix(*packed.place, packed.axis, depthAxis);
  addMatrix(*broadcast.place, broadcast.axis, depthAxis);
  addMatrix(product.out, packed.axis, broadcast.axis);
  const Place &addend = product.addend ? *product.addend : product.out;
  addMatrix(addend, packed.axis, broadcast.axis);
  addIntegers({product.addend ? 1 : 0, shape[packed.axis], shape[broadcast.axis], shape[depthAxis],
               static_cast<int64_t>(batchRank)});
  call.extent = blocks(shape[packed.axis], matmul::kBlockRows) *
                blocks(shape[broadcast.axis], matmul::kBlockColumns);
  for (size_t axis = batchRank; axis-- > 0;) {
    addIntegers({shape[axis], packed.place->strides[axis], broadcast.place->strides[axis],
                 product.out.strides[axis], addend.strides[axis]});
    call.extent *= shape[axis];
  }
  call.scratchBytes = matmul::kScratchBytes;
  call.work = floorDiv(elementCount(shape), kMultiplicationsPerOperation);
  return call;
}

} // namespace sot::graph
