#include "graph/fusion/nest_set.h"

#include <llvm/ADT/STLExtras.h>

namespace sot::graph {
namespace {

/// Limits that keep compile time linear, and a kernel's pointers mostly in registers.
constexpr size_t kMaxExprs = 2000, kMaxStatements = 12, kSiblingWindow = 8;
constexpr double kLargeSpan = 8192;
/// Writing out a short loop pays if the loop around it fills a vector.
constexpr double kMinOuterTrips = 8;

/// The axes that need a loop, outermost first.
Axes longAxes(const Node &node, const LayoutHint &layout) {
  Axes axes = layout.order();
  llvm::erase_if(axes, [&](size_t axis) { return node.shape[axis] == 1; });
  return axes;
}

/// If a value is read in another order than it is written, moves the axis along which it is read
/// next to the innermost loop, where `addTiles` looks for it.
void moveReadAxisInwards(Axes &axes, const Node &node, const Graph &graph, const LayoutHint &read) {
  if (axes.size() < 3) return;
  const size_t along = longAxes(node, read).back();
  if (along == axes.back() || read.strides[along] != 1 || read.strides[axes.back()] == 0 ||
      graph.estimate(node.shape[along]) <= kMaxUnrolledExtent)
    return;
  const size_t position = llvm::find(axes, along) - axes.begin();
  llvm::erase(axes, along);
  // The last axes become one loop if they are adjacent on both sides.
  size_t first = axes.size() - 1;
  while (first > position &&
         read.strides[axes[first - 1]] ==
             read.strides[axes[first]] * graph.estimate(node.shape[axes[first]]))
    --first;
  axes.insert(axes.begin() + first, along);
}

bool shouldUnrollLast(const Node &node, const Traits &traits, const Axes &axes,
                      llvm::ArrayRef<Dim> strides) {
  if (axes.size() < 2) return false;
  const size_t last = axes.back(), outer = axes[axes.size() - 2];
  const Dim &extent = node.shape[last];
  const bool collapses = traits.isFlat && last > outer &&
                         (strides.empty() || strides[outer] == strides[last] * extent);
  return !collapses && extent.isConstant() && extent.constant() <= kMaxUnrolledExtent &&
         traits.elements >= kMinOuterTrips * static_cast<double>(extent.constant());
}

} // namespace

bool NestSet::isFull(NestId id) const { return entries_[id].nest.exprs.size() > kMaxExprs; }

bool NestSet::takesStatement(NestId id) const {
  return entries_[id].nest.statements.size() < kMaxStatements && !isFull(id);
}

/// The CPU's threads share one loop. CUDA's grid needs more, and ends where the loops branch.
bool NestSet::canShare(const Entry &entry, const Shape &extents) const {
  if (entry.extents.empty()) return false;
  const size_t common =
      graph_.device == Device::Cpu ? 1 : std::min(entry.extents.size(), extents.size());
  return std::equal(extents.begin(), extents.begin() + common, entry.extents.begin());
}

std::optional<NestId> NestSet::findInterleaving(const MemRef &target, const Shape &extents,
                                                NestId oldest) const {
  if (target.strides.empty() || llvm::is_contained(target.strides, 1)) return std::nullopt;
  auto isBeside = [&](const Statement &other) {
    const Dim distance = other.address.offset - target.offset;
    return other.kind == Operation::Store && other.buffer == target.buffer &&
           (distance == 1 || distance == -1);
  };
  for (NestId id = size(); id-- > oldest;)
    if (canShare(entries_[id], extents) && !isFull(id) &&
        llvm::any_of(entries_[id].nest.statements, isBeside))
      return id;
  return std::nullopt;
}

NestId NestSet::choose(const Traits &traits, const MemRef &target, const Shape &extents,
                       bool transposes, NestId least) {
  const size_t oldest = std::max(least, size() - std::min(size(), kSiblingWindow));
  NestId id = findInterleaving(target, extents, oldest).value_or(size());
  for (NestId other = size(); other-- > oldest && id == size();) {
    const Entry &entry = entries_[other];
    // Tiles need all the statements in the innermost loop.
    const bool spoilsTiles = (transposes || entry.transposes) && entry.extents != extents;
    if (canShare(entry, extents) && (entry.sources & traits.sources) != 0 &&
        takesStatement(other) && !spoilsTiles)
      id = other;
  }
  if (id == size()) entries_.push_back({{}, extents});
  entries_[id].transposes |= transposes;
  entries_[id].sources |= traits.sources;
  entries_[id].isLarge |= traits.span >= kLargeSpan && extents[0] != 1;
  return id;
}

NestSet::Visit NestSet::visit(const Node &node, const Traits &traits, const MemRef &target,
                              NestId least) {
  const llvm::ArrayRef<Dim> strides = target.strides;
  LayoutHint layout = traits.layout;
  for (auto [guess, stride] : llvm::zip(layout.strides, strides))
    guess = std::abs(graph_.estimate(stride));
  Axes axes = longAxes(node, layout);
  std::optional<size_t> unrolled;
  if (shouldUnrollLast(node, traits, axes, strides))
    unrolled = axes.pop_back_val();
  else
    moveReadAxisInwards(axes, node, graph_, traits.layout);

  // An axis of one element, as in the parts of a stack, does not make the elements adjacent.
  MemRef walked = target;
  for (auto [stride, size] : llvm::zip(walked.strides, node.shape))
    if (size == 1) stride = 0;
  Shape extents;
  for (size_t axis : axes) extents.push_back(node.shape[axis]);
  if (extents.empty()) extents.push_back(1);
  const bool transposes = !unrolled && axes.size() > 1 && traits.span >= kLargeSpan &&
                          longAxes(node, traits.layout).back() != axes.back();
  Visit result{choose(traits, walked, extents, transposes, least), kNoVar, {}};
  Index index(node.rank());
  for (size_t axis : axes) {
    result.loop = (*this)[result.nest].loops.child(result.loop, node.shape[axis]);
    index[axis] = Affine::of(result.loop);
  }
  result.indices.push_back(index);
  for (int64_t position = 1; unrolled && position < node.shape[*unrolled].constant(); ++position) {
    index[*unrolled].offset = position;
    result.indices.push_back(index);
  }
  return result;
}

NestId NestSet::addClosed(Nest nest) {
  entries_.push_back({std::move(nest)});
  return size() - 1;
}

std::vector<Nest> NestSet::take() {
  std::vector<Nest> nests;
  nests.reserve(size());
  for (Entry &entry : llvm::reverse(entries_)) nests.push_back(std::move(entry.nest));
  return nests;
}

} // namespace sot::graph
