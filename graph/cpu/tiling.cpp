#include "graph/cpu/kernel.h"
#include "graph/fusion/traits.h"

#include <llvm/ADT/STLExtras.h>

namespace sot::graph {
namespace {

/// Shorter loops fill no square of vectors, or do not repay the call that transposes a tile.
constexpr double kMinRowBytes = 16, kMinColumns = 8, kMinElements = 256;
constexpr size_t kMaxLoads = 4;

} // namespace

unsigned Kernel::granule(LoopId id) const {
  if (tiling && id == tiling->outer) return Tiling::kRows;
  return tiling && id == tiling->inner ? tiling->columns : loops[id].width();
}

std::optional<Tiling> findTiling(const Kernel &kernel, const Graph &graph) {
  Tiling tiling{};
  for (auto children = kernel.loops[0].children(); !children.empty();
       children = kernel.loops[tiling.inner].children()) {
    if (children.size() > 1) return std::nullopt;
    tiling.outer = std::exchange(tiling.inner, children[0]);
  }
  const Loop &outer = kernel.loops[tiling.outer], &inner = kernel.loops[tiling.inner];
  // The outer body runs once for each tile of its row, and a tile's iterations in another order.
  if (outer.var == kNoVar || !outer.statements.empty() || !outer.reductions.empty() ||
      !inner.reductions.empty())
    return std::nullopt;
  const double rows = graph.estimate(kernel.extents[outer.var]);
  const double columns = graph.estimate(kernel.extents[inner.var]);
  if (columns < kMinColumns || rows * columns < kMinElements) return std::nullopt;

  int widest = 1;
  for (const Loop::Step &step : inner.steps) {
    const Expr &expr = kernel.exprs[step.id];
    if (expr.kind != Expr::Load || !expr.operands.empty() || tiling.loads.size() == kMaxLoads ||
        expr.affine.coefficient(outer.var) != 1 ||
        !isScattered(expr.affine.coefficient(inner.var)) ||
        rows * itemSize(expr.dtype) < kMinRowBytes)
      continue;
    tiling.loads.push_back(step.id);
    widest = std::max(widest, itemSize(expr.dtype));
  }
  const bool writesInOrder = llvm::any_of(inner.statements, [&](const Statement &statement) {
    return statement.kind == Statement::Store && statement.address.coefficient(inner.var) == 1;
  });
  if (tiling.loads.empty() || !writesInOrder) return std::nullopt;
  tiling.columns = Tiling::kRowBytes / widest;
  return tiling;
}

} // namespace sot::graph
