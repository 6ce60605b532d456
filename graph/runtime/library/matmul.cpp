#include "graph/runtime/library/blocking.h"

#include <cstdlib>
#include <utility>

namespace sot::graph::library {
namespace {

/// In the time of one vector multiplication: moving a vector with and without transposing it.
constexpr double kTransposeCost = 5, kCopyCost = 2;
/// And waiting for a vector that is packed: only the scalars are fetched ahead.
constexpr double kWaitCost = 6;
constexpr int64_t kUnitK = 16, kFewColumns = 64, kCachedFloats = 1 << 17;
/// As many sums as stay in the innermost cache.
constexpr int64_t kNarrowResults = 4096;
/// A multiple of the columns that `dots` takes at once, and of a cache line.
constexpr int64_t kDotColumns = 48;

/// A matmul in which either operand may be the one that is packed.
struct Roles {
  /// Both are indexed by K last.
  Matrix packed, scalars, out;
  int64_t rows, columns;
  bool isSwapped = false;

  Roles swapped() const { return {scalars, packed, out.transposed(), columns, rows, !isSwapped}; }

  /// Packing does not pay for few columns, if the panels' rows cannot crowd the cache.
  bool readsInPlace(int64_t sizeK) const {
    return packed.rowStride == 1 && columns <= kFewColumns &&
           sizeK * std::abs(packed.columnStride) <= kCachedFloats;
  }
  double packCost(int64_t sizeK) const {
    return readsInPlace(sizeK) ? 0
                               : kWaitCost + (packed.rowStride == 1 ? kCopyCost : kTransposeCost);
  }

  double cost(const Simd &simd, int64_t sizeK) const {
    const auto vectors = static_cast<double>(ceilDiv(rows, simd.lanes));
    const auto width = static_cast<double>(columns), length = static_cast<double>(sizeK);
    double perScalar = vectors;
    if (scalars.columnStride != 1) perScalar += kTransposeCost / static_cast<double>(simd.lanes);
    return length * (width * perScalar + vectors * packCost(sizeK)) +
           (out.rowStride == 1 ? 0 : vectors * width * kTransposeCost);
  }

  /// For too few rows to fill vectors, a loop that packs nothing, if the layouts allow one.
  decltype(Simd::dots) narrowLoop(const Simd &simd, int64_t sizeK) const {
    if (4 * rows > 3 * simd.lanes) return nullptr;
    if (packed.columnStride == 1 && scalars.columnStride == 1 && sizeK >= 8 * simd.lanes)
      return simd.dots;
    const bool streams =
        scalars.rowStride == 1 && out.columnStride == 1 && columns >= 8 * simd.lanes;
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
  const int64_t sizeK = task.operand(0).size(-1);
  Roles first = rolesOf(task, 0, task.out.size(-2) > task.out.size(-1));
  const auto narrowLoop = first.narrowLoop(simd, sizeK);
  if (!narrowLoop && first.swapped().cost(simd, sizeK) < first.cost(simd, sizeK))
    first = first.swapped();

  Cutting cutting = cuttingFor(task, first.columns, sizeK, kUnitK, first.packCost(sizeK));
  if (narrowLoop) {
    // `combine` streams the rows of the scalars, so it wants them long.
    const int64_t most = kNarrowResults / first.rows;
    const int64_t share =
        roundUp(least(ceilDiv(first.columns, task.team.threads), most), kMaxLanes);
    cutting = {0, kFetchCost, 1, narrowLoop == simd.combine ? share : kDotColumns, most};
  }
  auto multiplyPiece = [&](const Piece &piece) {
    const Roles roles = rolesOf(task, piece.matrix, first.isSwapped);
    bool succeeded = true;
    auto finish = [&](int64_t, Range across, Range along) {
      if (roles.isSwapped) std::swap(across, along);
      succeeded &= task.attributes[0] == 0 || task.isFinite(piece.matrix, across, along);
      succeeded &= task.epilogue.apply(piece.matrix, across, along);
    };
    if (narrowLoop) {
      const Range columns = piece.columns;
      narrowLoop(roles.packed, roles.scalars.from(columns.begin, 0),
                 roles.out.from(0, columns.begin), roles.rows, columns.size(), sizeK);
      finish(0, piece.rows, columns);
      return succeeded;
    }
    auto pack = [&](Range panel, Range rangeK, float *to) {
      simd.pack(roles.packed.from(panel.begin, rangeK.begin), to, panel.size(), rangeK.size());
    };
    multiplyBlocked(simd,
                    {sizeK, kUnitK, roles.columns, roles.scalars, pack, roles.packed.rowStride == 1,
                     roles.out, roles.rows, 0, finish,
                     roles.readsInPlace(sizeK) ? &roles.packed : nullptr},
                    piece);
    return succeeded;
  };
  return sharePieces(task, task.out.matrixCount(), first.rows, first.columns, cutting,
                     multiplyPiece);
}

} // namespace sot::graph::library
