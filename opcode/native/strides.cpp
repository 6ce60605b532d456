#include "opcode/native/strides.h"

#include <numeric>

namespace sot {

namespace {

/// The numbers of elements in the last axis, in the last two, and so on.
graph::Shape trailingCounts(const graph::Shape &shape) {
  graph::Shape counts;
  for (const graph::Dim &size : llvm::reverse(shape))
    counts.push_back(counts.empty() ? size : counts.back() * size);
  return counts;
}

} // namespace

bool isDense(const Layout &layout, const graph::Assumptions &assumptions) {
  if (llvm::any_of(layout.strides, [](const Extent &stride) { return stride.binds; })) return false;
  llvm::SmallVector<size_t, 6> axes(layout.sizes.size());
  std::iota(axes.begin(), axes.end(), 0);
  llvm::erase_if(axes, [&](size_t axis) { return layout.sizes[axis].value == 1; });
  llvm::sort(axes, [&](size_t a, size_t b) {
    return assumptions.hint(layout.strides[a].value) < assumptions.hint(layout.strides[b].value);
  });
  graph::Dim filled = 1;
  for (size_t axis : axes) {
    if (layout.strides[axis].value != filled) return false;
    filled *= layout.sizes[axis].value;
  }
  return true;
}

Layout withRowMajorStrides(Layout layout) {
  const graph::Shape strides = graph::rowMajorStrides(layout.shape());
  for (auto [extent, stride] : llvm::zip(layout.strides, strides)) extent.value = stride;
  layout.nesting.reset();
  return layout;
}

void assumeSameCuts(const Layout &base, const Layout &result, const graph::Shape &shape,
                    graph::Assumptions &assumptions) {
  auto hint = [&](const Extent &extent) { return assumptions.hint(extent.value); };
  auto axesOf = [&](const Layout &layout) {
    llvm::SmallVector<std::pair<graph::Dim, int64_t>, 6> axes;
    for (auto [size, stride] : llvm::zip(layout.sizes, layout.strides))
      if (size.value != 1) axes.emplace_back(size.value, hint(stride));
    return axes;
  };
  const auto axes = axesOf(base);
  if (std::ranges::is_permutation(axes, axesOf(result)) ||
      assumptions.hint(graph::elementCount(base.shape())) !=
          assumptions.hint(graph::elementCount(shape)))
    return;
  const graph::Shape cuts = trailingCounts(shape);
  graph::Dim inner = 1;
  for (size_t axis = axes.size(); axis-- > 1;) {
    const auto &[size, stride] = axes[axis];
    inner *= size;
    if (axes[axis - 1].second == stride * assumptions.hint(size) || llvm::is_contained(cuts, inner))
      continue;
    for (const graph::Dim &cut : cuts) assumptions.equal(inner, cut);
  }
}

void assumeSameOrderOfTies(const Layout &layout, graph::Assumptions &assumptions) {
  for (auto [axis, size, stride] : llvm::enumerate(layout.sizes, layout.strides))
    for (size_t other = 0; other < axis; ++other) {
      const int64_t step = assumptions.hint(stride.value);
      if (step == 0 || step != assumptions.hint(layout.strides[other].value) || size.value == 1 ||
          layout.sizes[other].value == 1)
        continue;
      assumptions.less(size.value, layout.sizes[other].value);
      assumptions.less(layout.sizes[other].value, size.value);
    }
}

void assumeSameGaps(const Layout &base, const graph::Shape &whole, const Layout &result,
                    const graph::Shape &view, graph::Assumptions &assumptions) {
  auto isWholeAxis = [&](size_t axis) {
    const int64_t stride = assumptions.hint(result.strides[axis].value);
    for (auto [size, other] : llvm::zip(whole, base.strides))
      if (size == view[axis] && stride != 0 && stride == assumptions.hint(other.value)) return true;
    return false;
  };
  for (auto [axis, size] : llvm::enumerate(view)) {
    if (whole.size() == view.size() ? size == whole[axis] : isWholeAxis(axis)) continue;
    if (graph::elementCount(view) == graph::elementCount(whole)) return;
    for (auto [other, length] : llvm::enumerate(whole))
      if (whole.size() != view.size() || other == axis) assumptions.equal(size, length);
  }
}

} // namespace sot
