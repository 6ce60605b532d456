#include "graph/runtime/library/blocking.h"

#include <cstdlib>
#include <utility>

namespace sot::graph::library {
namespace {

/// In the time of one vector multiplication: moving a vector with and without transposing it.
constexpr double kTransposeCost = 5, kCopyCost = 2;
/// Making a vector of words out of halves.
constexpr double kConvertCost = 4;
/// And waiting for a vector that is packed: only the scalars are fetched ahead.
constexpr double kWaitCost = 6;
/// The same where a transposition reads many rows at once, and no cache holds them.
constexpr double kLongWaitCost = 16;
constexpr int64_t kUnitK = 16, kFewColumns = 64, kCachedFloats = 1 << 17;
/// As many sums as stay in the innermost cache.
constexpr int64_t kNarrowResults = 4096;
/// A multiple of the columns that `dots` takes at once, and of a cache line.
constexpr int64_t kDotColumns = 48;

/// The loops for too few rows to fill vectors, which pack nothing.
enum class Narrow : uint8_t { No, Dots, Combine };

/// A matmul in which either operand may be the one that is packed.
struct Roles {
  /// Both are indexed by K last.
  Source packed, scalars;
  Matrix out;
  int64_t rows, columns, sizeK;
  bool isSwapped = false;

  Roles swapped() const {
    return {scalars, packed, out.transposed(), columns, rows, sizeK, !isSwapped};
  }

  const Products &products(const Simd &simd) const {
    return packed.element == scalars.element ? simd.productsFor(packed.element) : simd.floats;
  }

  /// Packing does not pay for few columns, if the panels' rows cannot crowd the cache.
  bool readsInPlace() const {
    return !packed.isNarrow() && packed.rowStride == 1 && columns <= kFewColumns &&
           sizeK * std::abs(packed.columnStride) <= kCachedFloats;
  }
  double conversionCost(const Source &operand, int64_t terms) const {
    return operand.holdsWords(terms, sizeK) ? 0 : kConvertCost;
  }
  double packCost(int64_t terms) const {
    if (readsInPlace()) return 0;
    if (packed.rowStride == 1) return kWaitCost + kCopyCost;
    return (rows * sizeK > kCachedFloats && rows > columns ? kLongWaitCost : kWaitCost) +
           kTransposeCost + conversionCost(packed, terms);
  }

  double cost(int64_t lanes, int64_t terms) const {
    const auto vectors = static_cast<double>(ceilDiv(rows, lanes));
    const auto width = static_cast<double>(columns);
    const auto length = static_cast<double>(ceilDiv(sizeK, terms));
    const double moves =
        conversionCost(scalars, terms) + (scalars.columnStride == 1 ? 0 : kTransposeCost);
    const double perScalar = vectors + moves / static_cast<double>(lanes);
    return length * (width * perScalar + vectors * packCost(terms)) +
           (out.rowStride == 1 ? 0 : vectors * width * kTransposeCost);
  }

  /// Unless the few rows are dense words, they are copied to scratch memory, which must hold them.
  bool copiesFew() const { return packed.isNarrow() || packed.columnStride != 1; }
  Narrow narrowLoop(int64_t lanes) const {
    if (4 * rows > 3 * lanes || (copiesFew() && rows * pitch() > kScratchFloats)) return Narrow::No;
    if (scalars.columnStride == 1 && sizeK >= 8 * lanes) return Narrow::Dots;
    const bool streams = scalars.rowStride == 1 && out.columnStride == 1 && columns >= 8 * lanes;
    return streams ? Narrow::Combine : Narrow::No;
  }
  int64_t pitch() const { return roundUp(sizeK, kMaxLanes); }
};

Roles rolesOf(const Task &task, int64_t matrix, bool swaps) {
  const Operand left = task.operand(0);
  const Roles roles{left.source(matrix),     task.operand(1).source(matrix).transposed(),
                    task.out.matrix(matrix), task.out.size(-2),
                    task.out.size(-1),       left.size(-1)};
  return swaps ? roles.swapped() : roles;
}

void multiplyNarrow(const Simd &simd, Narrow loop, const Roles &roles, const Piece &piece) {
  const Source many = roles.scalars.from(piece.columns.begin, 0);
  const Products &products =
      loop == Narrow::Dots && many.holdsWords(2, roles.sizeK) ? roles.products(simd) : simd.floats;
  const Matrix few =
      roles.copiesFew() ? Matrix{piece.scratch, roles.pitch(), 1} : roles.packed.words(1);
  if (roles.copiesFew() && !piece.repeatsRows)
    products.copy(roles.packed, few, roles.rows, roles.sizeK);
  (loop == Narrow::Dots ? products.dots
                        : simd.combine)(few, many, roles.out.from(0, piece.columns.begin),
                                        roles.rows, piece.columns.size(), roles.sizeK);
}

} // namespace

bool multiply(const Task &task) {
  if (task.out.element() == Element::Float64) return multiplyDoubles(task);
  const Simd &simd = task.simd;
  Roles first = rolesOf(task, 0, task.out.size(-2) > task.out.size(-1));
  const Products &products = first.products(simd);
  const int64_t sizeK = first.sizeK, terms = products.terms;
  const Narrow narrowLoop = first.narrowLoop(simd.lanes);
  if (narrowLoop == Narrow::No &&
      first.swapped().cost(simd.lanes, terms) < first.cost(simd.lanes, terms))
    first = first.swapped();

  Cutting cutting =
      cuttingFor(task, first.columns, ceilDiv(sizeK, terms), kUnitK, first.packCost(terms));
  if (narrowLoop != Narrow::No) {
    // `combine` streams the rows of the scalars, so it wants them long.
    const int64_t most = kNarrowResults / first.rows;
    const int64_t share =
        roundUp(least(ceilDiv(first.columns, task.team.threads), most), kMaxLanes);
    cutting = {0, kFetchCost, 1, narrowLoop == Narrow::Combine ? share : kDotColumns, most};
  }
  auto multiplyPiece = [&](const Piece &piece) {
    const Roles roles = rolesOf(task, piece.matrix, first.isSwapped);
    bool succeeded = true;
    auto finish = [&](int64_t, Range across, Range along) {
      if (roles.isSwapped) std::swap(across, along);
      succeeded &= task.attributes[0] == 0 || task.isFinite(piece.matrix, across, along);
      succeeded &= task.epilogue.apply(piece.matrix, across, along);
    };
    if (narrowLoop != Narrow::No) {
      multiplyNarrow(simd, narrowLoop, roles, piece);
      finish(0, piece.rows, piece.columns);
      return succeeded;
    }
    auto pack = [&](Range panel, Range rangeK, float *to, float *) {
      products.pack(roles.packed.from(panel.begin, rangeK.begin), to, panel.size(), rangeK.size());
    };
    const Matrix inPlace = roles.packed.words(1);
    multiplyBlocked(simd,
                    {products, sizeK, kUnitK, roles.columns, roles.scalars, pack,
                     roles.packed.rowStride == 1, roles.out, roles.rows, 0, finish,
                     roles.readsInPlace() ? &inPlace : nullptr},
                    piece);
    return succeeded;
  };
  return sharePieces(task, task.out.matrixCount(), first.rows, first.columns, cutting,
                     multiplyPiece);
}

} // namespace sot::graph::library
