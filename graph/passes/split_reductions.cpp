#include "graph/ir/emit.h"
#include "graph/ir/layout.h"
#include "graph/passes/passes.h"

#include <llvm/ADT/STLExtras.h>

#include <bit>

namespace sot::graph {
namespace {

/// With this many results, threads can share the results instead of the reduction.
constexpr double kEnoughResults = 64;
constexpr double kBlockElements = 8192;
constexpr double kMinBlocks = 8;

/// A reduction over rows walks down narrow columns. In a matrix too big for the cache it does so
/// for a few rows at a time, as many as the hardware prefetcher can follow.
constexpr int64_t kBlockRows = 16;
constexpr double kWideRowBytes = 1024, kCacheBytes = 256 << 10;

/// Reduces blocks of `block` positions along `axis`, and the rest, and then those results.
NodeId reduceInBlocks(Graph &graph, const Node &node, size_t axis, int64_t block) {
  const NodeId source = node.operands[0];
  Shape shape = graph[source].shape;
  const Dim size = shape[axis], blocks = floorDiv(size, block), covered = blocks * block;
  shape[axis] = block;
  shape.insert(shape.begin() + axis, blocks);
  auto axes = node.ints;
  for (int64_t &other : axes)
    if (other >= static_cast<int64_t>(axis)) ++other;
  const NodeId body = addReshape(graph, addSlice(graph, source, axis, 0, covered), shape);

  shape = node.shape;
  shape[axis] = blocks;
  NodeId partial = addReshape(graph, addReduce(graph, node.op, body, axes), shape);
  if (covered != size) {
    const NodeId rest = addSlice(graph, source, axis, covered, size - covered);
    partial = addConcat(graph, {partial, addReduce(graph, node.op, rest, node.ints)}, axis);
  }
  return addReduce(graph, node.op, partial, static_cast<int64_t>(axis));
}

std::optional<NodeId> split(Graph &graph, const Node &node, const LayoutHint &layout) {
  const Shape shape = graph[node.operands[0]].shape;
  std::optional<size_t> outermost;
  double reduced = 1, rowElements = 1;
  for (size_t axis : layout.order()) {
    if (shape[axis] == 1) continue;
    if (llvm::is_contained(node.ints, axis)) {
      outermost = outermost.value_or(axis);
      reduced *= graph.estimate(shape[axis]);
      rowElements = 1;
    } else {
      rowElements *= graph.estimate(shape[axis]);
    }
  }
  if (!outermost || reduced == 0) return std::nullopt;
  const double size = graph.estimate(shape[*outermost]), inner = reduced / size;
  const double results = graph.estimate(elementCount(node.shape));
  const double bytes = itemSize(node.dtype);

  const bool streamsRows = layout.footprint >= results * reduced && inner == 1 &&
                           layout.footprint * bytes >= kCacheBytes && rowElements > 1;
  if (streamsRows && rowElements * bytes >= kWideRowBytes && size >= kMinBlocks * kBlockRows)
    return reduceInBlocks(graph, node, *outermost, kBlockRows);

  if (results >= kEnoughResults && !streamsRows) return std::nullopt;
  const double block = std::max(1.0, kBlockElements / (inner * rowElements));
  if (reduced * rowElements < kMinBlocks * kBlockElements || (block < 2 && inner == 1))
    return std::nullopt;
  const auto rounded = std::bit_floor(static_cast<uint64_t>(block));
  return reduceInBlocks(graph, node, *outermost, static_cast<int64_t>(rounded));
}

/// A length near `wanted` that leaves no rest of `size` if that can be, since the rest is a launch.
int64_t blockLength(const Dim &size, double wanted, int64_t granule) {
  const auto longest = static_cast<int64_t>(std::max(wanted, 1.0));
  for (int64_t block = longest / granule * granule; size.isConstant() && 2 * block > longest;
       block -= granule)
    if (size.constant() % block == 0) return block;
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(longest)));
}

/// A block of threads reduces one row, or some columns that lie side by side.
std::optional<NodeId> splitForCuda(Graph &graph, const Node &node, const LayoutHint &layout) {
  constexpr double kColumns = 32, kWantedBlocks = 1024;
  constexpr int64_t kLongestVector = 8;
  const Shape shape = graph[node.operands[0]].shape;
  Axes reducedAxes;
  double sideBySide = 1;
  for (size_t axis : layout.order()) {
    if (shape[axis] == 1) continue;
    const bool isReduced = llvm::is_contained(node.ints, axis);
    if (isReduced) reducedAxes.push_back(axis);
    sideBySide = isReduced ? 1 : sideBySide * graph.estimate(shape[axis]);
  }
  const double width = std::min(sideBySide, kColumns);
  const double elements = graph.estimate(graph.reducedCount(node)) * width;
  const double blocks = graph.estimate(elementCount(node.shape)) / width;
  // A block of columns has fewer loads in flight than that of a row.
  if (!(blocks > 0) || elements <= kLongCudaRow ||
      blocks >= kEnoughCudaBlocks * (width > 1 ? 4 : 1))
    return std::nullopt;
  const double parts = std::min(kWantedBlocks / blocks, elements / kBlockElements);
  auto sizeOf = [&](size_t axis) { return graph.estimate(shape[axis]); };
  const size_t *axis =
      llvm::find_if(reducedAxes, [&](size_t each) { return sizeOf(each) >= parts; });
  if (axis == reducedAxes.end())
    axis =
        llvm::max_element(reducedAxes, [&](size_t a, size_t b) { return sizeOf(a) < sizeOf(b); });
  const bool holdsVectors = width == 1 && *axis == reducedAxes.back();
  return reduceInBlocks(
      graph, node, *axis,
      blockLength(shape[*axis], sizeOf(*axis) / parts, holdsVectors ? kLongestVector : 1));
}

} // namespace

void splitReductions(Graph &graph) {
  const std::vector<LayoutHint> layouts = guessLayouts(graph);
  const auto rule = graph.device == Device::Cuda ? splitForCuda : split;
  rewrite(graph, [&](Graph &result, Node node, NodeId old) {
    if (node.is(OpInfo::Reduces))
      if (auto staged = rule(result, node, layouts[graph[old].operands[0]])) return *staged;
    return result.add(std::move(node));
  });
}

} // namespace sot::graph
