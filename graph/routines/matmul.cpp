#include "graph/routines/blocking.h"

#include <utility>

namespace sot::graph::routines {
namespace {

/// In the time of one vector multiplication: moving a vector with and without transposing it, and
/// fetching a factor that no cache holds.
constexpr double kTransposeCost = 5, kCopyCost = 2, kFetchCost = 1;
constexpr int64_t kDepthUnit = 16;

/// A product in which either operand may be the one that is packed.
struct Roles {
  /// Both are indexed by depth last.
  Matrix packed, factors, out;
  int64_t rows, columns;
  bool isSwapped = false;

  Roles swapped() const { return {factors, packed, out.transposed(), columns, rows, !isSwapped}; }
  double packCost() const { return packed.rowStride == 1 ? kCopyCost : kTransposeCost; }

  double cost(const Simd &simd, int64_t depth) const {
    const auto vectors = static_cast<double>(ceilDiv(rows, simd.lanes));
    const auto width = static_cast<double>(columns), length = static_cast<double>(depth);
    double perFactor = vectors;
    if (factors.columnStride != 1) perFactor += kTransposeCost / static_cast<double>(simd.lanes);
    return length * (width * perFactor + vectors * packCost()) +
           (out.rowStride == 1 ? 0 : vectors * width * kTransposeCost);
  }

  /// Too few rows to fill vectors, which then run along the depth instead.
  bool suitsDots(const Simd &simd, int64_t depth) const {
    return 4 * rows <= 3 * simd.lanes && depth >= 8 * simd.lanes && packed.columnStride == 1 &&
           factors.columnStride == 1;
  }
};

Roles rolesOf(const Task &task, int64_t matrix, bool swaps) {
  const Roles roles{task.operand(0).matrix(matrix), task.operand(1).matrix(matrix).transposed(),
                    task.out.matrix(matrix), task.out.size(-2), task.out.size(-1)};
  return swaps ? roles.swapped() : roles;
}

} // namespace

bool multiply(const Task &task) {
  const Simd &simd = task.simd;
  const int64_t depth = task.operand(0).size(-1);
  Roles first = rolesOf(task, 0, task.out.size(-2) > task.out.size(-1));
  const bool usesDots = first.suitsDots(simd, depth);
  if (!usesDots && first.swapped().cost(simd, depth) < first.cost(simd, depth))
    first = first.swapped();

  const Overheads overheads{first.packCost(), kFetchCost, blockVectorsFor(simd, depth, kDepthUnit)};
  auto multiplyShare = [&](int64_t matrix, Range rows, Range columns) {
    const Roles roles = rolesOf(task, matrix, first.isSwapped);
    auto finish = [&](int64_t, Range across, Range along) {
      if (roles.isSwapped) std::swap(across, along);
      task.epilogue.apply(matrix, across, along);
    };
    if (usesDots) {
      simd.dots(roles.packed, roles.factors.from(columns.begin, 0),
                roles.out.from(0, columns.begin), roles.rows, columns.size(), depth);
      return finish(0, rows, columns);
    }
    auto pack = [&](Range panel, Range depths, float *to) {
      simd.pack(roles.packed.from(panel.begin, depths.begin), to, panel.size(), depths.size());
    };
    multiplyBlocked(task,
                    {depth, kDepthUnit, roles.factors, pack, roles.out, roles.rows, 0, finish},
                    rows, columns);
  };
  forShare(task, task.out.matrixCount(), first.rows, first.columns, overheads, multiplyShare);
  return true;
}

} // namespace sot::graph::routines
