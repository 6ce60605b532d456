#include "graph/runtime/library/blocking.h"

#include "graph/runtime/threads.h"

#include <algorithm>
#include <cmath>

#include <unistd.h>

namespace sot::graph::library {

namespace {

/// A multiple of every tile's columns and of every vector's lanes.
constexpr int64_t kBlockColumns = 96;
constexpr int64_t kPassDepth = 512, kMinBlockRows = 128, kMaxBlockRows = 512;
/// Threads split the columns at multiples of the first, or of the second if each piece packs anew.
constexpr int64_t kColumnUnit = 16, kWideColumnUnit = 4 * kBlockColumns;

constexpr int64_t kSumFloats = kMaxBlockRows * kBlockColumns;
constexpr int64_t kCopyFloats = kBlockColumns * (kMaxDepthUnit + 16);
constexpr int64_t kPanelFloats = kScratchFloats - kSumFloats - kCopyFloats;

/// The number of floats in a core's own cache.
int64_t cacheFloats() {
  static const int64_t floats = [] {
    int64_t bytes = 0;
#ifdef _SC_LEVEL2_CACHE_SIZE
    bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
#endif
    return std::clamp<int64_t>(bytes, 512 << 10, 1280 << 10) / 4;
  }();
  return floats;
}

int64_t passesFor(int64_t depth, int64_t depthUnit) {
  return greatest(1, ceilDiv(depth, greatest(1, kPassDepth / depthUnit) * depthUnit));
}

/// Whether the panels of all passes fit at once. A thread then packs a block only once.
bool holdsAllPasses(int64_t rows, int64_t depth) {
  return roundUp(rows, kMaxLanes) * depth <= kPanelFloats;
}

/// Multiplies a piece pass by pass. The passes add up in order, however the work is cut.
class PieceProduct {
public:
  PieceProduct(const Simd &simd, const BlockedProduct &product, const Piece &piece)
      : simd_(simd), product_(product), rows_(piece.rows), columns_(piece.columns),
        passes_(passesFor(product.depth, product.depthUnit)),
        holdsAll_(holdsAllPasses(rows_.size(), product.depth)), sums_(piece.scratch),
        copies_(sums_ + kSumFloats), panels_(copies_ + kCopyFloats) {
    forEachPanel(simd_, rows_, [&](Range) { ++panelCount_; });
  }

  void run(bool repeatsRows) const {
    if (holdsAll_) {
      for (int64_t pass = 0; pass < passes_ && !repeatsRows; ++pass) pack(depthsOf(pass));
      for (int64_t first = columns_.begin; first < columns_.end; first += kBlockColumns)
        for (int64_t pass = 0; pass < passes_; ++pass) multiplyBlock(blockAt(first), pass);
      return;
    }
    for (int64_t pass = 0; pass < passes_; ++pass) {
      pack(depthsOf(pass));
      for (int64_t first = columns_.begin; first < columns_.end; first += kBlockColumns)
        multiplyBlock(blockAt(first), pass);
    }
  }

private:
  Range depthsOf(int64_t pass) const {
    return Range{0, product_.depth}.piece(pass, passes_, product_.depthUnit);
  }
  Range blockAt(int64_t first) const { return {first, least(first + kBlockColumns, columns_.end)}; }

  float *panelAt(Range panel, Range depths) const {
    const int64_t earlier = holdsAll_ ? depths.begin * roundUp(rows_.size(), simd_.lanes) : 0;
    return panels_ + earlier + (panel.begin - rows_.begin) * depths.size();
  }

  bool liesInPlace(Range panel) const {
    return product_.inPlace && panel.size() % simd_.lanes == 0;
  }

  void pack(Range depths) const {
    constexpr int64_t kStep = 32;
    const int64_t step = product_.packsInStep ? kStep : depths.size();
    for (int64_t first = depths.begin; first < depths.end; first += step)
      forEachPanel(simd_, rows_, [&](Range panel) {
        if (liesInPlace(panel)) return;
        const int64_t done = (first - depths.begin) * roundUp(panel.size(), simd_.lanes);
        product_.pack(panel, {first, least(first + step, depths.end)},
                      panelAt(panel, depths) + done);
      });
  }

  template <typename Visit> void forEachSegment(Range rows, Visit visit) const {
    const int64_t length = product_.segmentRows;
    for (int64_t segment = rows.begin / length; segment * length < rows.end; ++segment) {
      const int64_t start = segment * length, first = greatest(rows.begin, start);
      visit(segment, Range{first - start, least(rows.end - start, length)}, first - rows.begin);
    }
  }

  /// Factors that are read across their rows would keep missing the cache, so they are copied.
  Matrix factorsOf(Range columns, Range depths) const {
    const Matrix factors = product_.factors.from(columns.begin, depths.begin);
    if (factors.columnStride == 1 || panelCount_ < 3) return factors;
    const Matrix copy{copies_, roundUp(depths.size(), 32) + 16, 1};
    simd_.transfer(factors, copy, columns.size(), depths.size(), false);
    return copy;
  }

  /// The factors that this thread most likely needs after these.
  Matrix factorsAfter(Range columns, int64_t pass) const {
    const bool goesDeeper = pass + 1 < passes_ && (holdsAll_ || columns.end == columns_.end);
    if (goesDeeper)
      return product_.factors.from(holdsAll_ ? columns.begin : columns_.begin, depthsOf(pass).end);
    return product_.factors.from(columns.end, holdsAll_ ? 0 : depthsOf(pass).begin);
  }

  void multiplyBlock(Range columns, int64_t pass) const {
    const Range depths = depthsOf(pass);
    const Matrix factors = factorsOf(columns, depths), ahead = factorsAfter(columns, pass);
    const bool isLast = pass + 1 == passes_, keepsSums = holdsAll_ && passes_ > 1;
    int64_t number = 0;
    forEachPanel(simd_, rows_, [&](Range panel) {
      const int64_t width = roundUp(panel.size(), simd_.lanes);
      float *sums = sums_ + (keepsSums ? (panel.begin - rows_.begin) * columns.size() : 0);
      Multiplication work{panelAt(panel, depths),
                          width,
                          width / simd_.lanes,
                          factors,
                          columns.size(),
                          depths.size(),
                          sums,
                          width,
                          keepsSums && pass > 0};
      // Beyond the last column there is nothing to fetch.
      if (!isLast || columns.end < product_.columns) {
        work.ahead = ahead;
        work.aheadRows = Range{0, columns.size()}.piece(number++, panelCount_);
      }
      if (liesInPlace(panel)) {
        work.panel = product_.inPlace->at(panel.begin, depths.begin);
        work.panelStride = product_.inPlace->columnStride;
      }
      forEachSegment(panel, [&](int64_t segment, Range rows, int64_t lane) {
        Matrix out = product_.out.from(rows.begin, columns.begin);
        out.data += segment * product_.segmentStride;
        const bool isDirect = rows.size() == width && out.rowStride == 1;
        if (isDirect) {
          work.sums = out.data;
          work.sumsStride = out.columnStride;
          work.adds = pass > 0;
        }
        if (lane == 0) simd_.multiply(work);
        if (!isDirect && (isLast || !keepsSums))
          simd_.transfer({sums + lane, 1, width}, out, rows.size(), columns.size(),
                         !keepsSums && pass > 0);
      });
    });
    if (isLast)
      forEachSegment(rows_, [&](int64_t segment, Range rows, int64_t) {
        product_.finish(segment, rows, columns);
      });
  }

  const Simd &simd_;
  const BlockedProduct &product_;
  Range rows_, columns_;
  int64_t passes_, panelCount_ = 0;
  bool holdsAll_;
  float *sums_, *copies_, *panels_;
};

/// More blocks than the cache asks for fetch the factors more often, but let threads pack less.
int64_t countBlocks(int64_t threads, int64_t matrices, int64_t vectors, int64_t columns,
                    const Cutting &cutting) {
  const int64_t fewest = ceilDiv(vectors, cutting.blockVectors);
  int64_t best = fewest;
  double leastCost = HUGE_VAL;
  for (int64_t blocks = fewest; blocks < fewest + threads && blocks <= vectors; ++blocks) {
    const int64_t all = matrices * blocks, units = ceilDiv(columns, cutting.columnUnit);
    const bool isEven = all % threads == 0 || threads % all == 0;
    const auto packed =
        static_cast<double>(ceilDiv(all, threads) + (isEven || threads == 2 ? 0 : 1));
    const auto width =
        static_cast<double>(ceilDiv(all * units, threads) * columns) / static_cast<double>(units);
    const auto height = static_cast<double>(vectors) / static_cast<double>(blocks);
    const double cost = packed * height * cutting.pack + width * (height + cutting.fetch);
    if (cost >= leastCost) continue;
    leastCost = cost;
    best = blocks;
  }
  return best;
}

} // namespace

bool sharePieces(const Task &task, int64_t matrices, int64_t rows, int64_t columns,
                 const Cutting &cutting, FunctionRef<bool(const Piece &)> visit) {
  const int64_t lanes = task.simd.lanes, unit = cutting.columnUnit, units = ceilDiv(columns, unit);
  const int64_t blocks =
      countBlocks(task.team.threads, matrices, ceilDiv(rows, lanes), columns, cutting);
  int64_t lastBlocks[kMaxThreads];
  std::fill_n(lastBlocks, task.team.threads, -1);
  auto visitUnits = [&](int64_t begin, int64_t end, int worker) {
    bool succeeded = true;
    for (int64_t block = begin / units; block * units < end; ++block) {
      const Range some{greatest(begin - block * units, 0) * unit,
                       least((end - block * units) * unit, columns)};
      succeeded &= visit({block / blocks, Range{0, rows}.piece(block % blocks, blocks, lanes), some,
                          task.scratch(worker), std::exchange(lastBlocks[worker], block) == block});
    }
    return succeeded;
  };
  // Where a block's columns are few, pieces hold whole blocks for as long as they can.
  const int64_t most = ceilDiv(cutting.mostColumns, unit);
  return task.team.share(matrices * blocks * units, units <= most * 3 / 2 ? units : most,
                         visitUnits);
}

void forEachPanel(const Simd &simd, Range rows, FunctionRef<void(Range)> visit) {
  // A panel of one vector is slow, so the last ones share what is left.
  const int64_t usual = simd.panelVectors;
  for (int64_t left = ceilDiv(rows.size(), simd.lanes); left > 0;) {
    const int64_t vectors = left <= simd.maxPanelVectors ? left : least(usual, ceilDiv(left, 2));
    const int64_t end = least(rows.end, rows.begin + vectors * simd.lanes);
    visit({rows.begin, end});
    rows.begin = end;
    left -= vectors;
  }
}

Cutting cuttingFor(const Task &task, int64_t columns, int64_t depth, int64_t depthUnit,
                   double packCost) {
  const int64_t passDepth = Range{0, depth}.piece(0, passesFor(depth, depthUnit), depthUnit).size();
  const int64_t forPass = least(cacheFloats() / 2 / greatest(passDepth, 1), kMaxBlockRows);
  const int64_t forAll =
      greatest(least(forPass, cacheFloats() / greatest(depth, 1)), kMinBlockRows);
  const int64_t rows = least(forAll, forPass) / kMaxLanes * kMaxLanes;
  if (holdsAllPasses(rows, depth))
    return {packCost, kFetchCost, rows / task.simd.lanes, kColumnUnit, kBlockColumns};
  const int64_t share = roundUp(ceilDiv(columns, task.team.threads), kColumnUnit);
  return {packCost, kFetchCost, forPass / task.simd.lanes, least(share, kWideColumnUnit), columns};
}

void multiplyBlocked(const Simd &simd, const BlockedProduct &product, const Piece &piece) {
  PieceProduct(simd, product, piece).run(piece.repeatsRows);
}

} // namespace sot::graph::library
