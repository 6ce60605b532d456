#include "graph/routines/blocking.h"

#include <utility>

namespace sot::graph::routines {
namespace {

/// In the time of one vector multiplication: moving a vector with and without transposing it.
constexpr double kTransposeCost = 5, kCopyCost = 2;
constexpr int64_t kDepthUnit = 16;
/// As many sums as stay in the innermost cache.
constexpr int64_t kNarrowResults = 4096;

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

  /// For too few rows to fill vectors, a loop that packs nothing, if the layouts allow one.
  decltype(Simd::dots) narrowLoop(const Simd &simd, int64_t depth) const {
    if (4 * rows > 3 * simd.lanes) return nullptr;
    if (packed.columnStride == 1 && factors.columnStride == 1 && depth >= 8 * simd.lanes)
      return simd.dots;
    const bool streams =
        factors.rowStride == 1 && out.columnStride == 1 && columns >= 8 * simd.lanes;
    return streams ? simd.combine : nullptr;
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
  const auto narrowLoop = first.narrowLoop(simd, depth);
  if (!narrowLoop && first.swapped().cost(simd, depth) < first.cost(simd, depth))
    first = first.swapped();

  const Overheads overheads{first.packCost(), kFetchCost, blockVectorsFor(simd, depth, kDepthUnit)};
  auto multiplyShare = [&](int64_t matrix, Range rows, Range columns) {
    const Roles roles = rolesOf(task, matrix, first.isSwapped);
    auto finish = [&](int64_t, Range across, Range along) {
      if (roles.isSwapped) std::swap(across, along);
      task.epilogue.apply(matrix, across, along);
    };
    if (narrowLoop) {
      const int64_t pieces = ceilDiv(columns.size() * roles.rows, kNarrowResults);
      for (int64_t number = 0; number < pieces; ++number) {
        const Range piece = columns.piece(number, pieces, simd.lanes);
        narrowLoop(roles.packed, roles.factors.from(piece.begin, 0), roles.out.from(0, piece.begin),
                   roles.rows, piece.size(), depth);
        finish(0, rows, piece);
      }
      return;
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
