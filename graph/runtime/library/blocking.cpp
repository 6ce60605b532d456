#include "graph/runtime/library/blocking.h"

#include "graph/runtime/threads.h"

#include <algorithm>
#include <cmath>

#include <unistd.h>

namespace sot::graph::library {

namespace {

/// A multiple of every tile's columns and of every vector's lanes.
constexpr int64_t kBlockColumns = 96;
constexpr int64_t kShortK = 64, kPassK = 512, kMinBlockRows = 128, kMaxBlockRows = 512;
/// Threads split the columns at multiples of the first, or of the second if each piece packs anew.
constexpr int64_t kColumnUnit = 16, kWideColumnUnit = 4 * kBlockColumns;

constexpr int64_t kSumFloats = kMaxBlockRows * kBlockColumns;
constexpr int64_t kCopyFloats = kBlockColumns * (kMaxUnitK + 16);
static_assert(kCopyFloats >= kSpareFloats);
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

int64_t passesFor(int64_t sizeK, int64_t unitK) {
  return greatest(1, ceilDiv(sizeK, greatest(1, kPassK / unitK) * unitK));
}

/// Whether the panels of all passes fit at once. A thread then packs a block only once.
bool holdsAllPasses(int64_t rows, int64_t sizeK) {
  return roundUp(rows, kMaxLanes) * sizeK <= kPanelFloats;
}

/// Multiplies a piece pass by pass. The passes add up in order, however the work is cut.
class PieceMatmul {
public:
  PieceMatmul(const Simd &simd, const BlockedMatmul &matmul, const Piece &piece)
      : simd_(simd), matmul_(matmul), rows_(piece.rows), columns_(piece.columns),
        passes_(passesFor(wordsIn(matmul.sizeK), matmul.unitK)),
        holdsAll_(holdsAllPasses(rows_.size(), wordsIn(matmul.sizeK))), sums_(piece.scratch),
        copies_(sums_ + kSumFloats), panels_(copies_ + kCopyFloats) {
    forEachPanel(simd_, rows_, [&](Range) { ++panelCount_; });
  }

  void run(bool repeatsRows) const {
    if (holdsAll_) {
      for (int64_t pass = 0; pass < passes_ && !repeatsRows; ++pass) pack(rangeOf(pass));
      for (int64_t first = columns_.begin; first < columns_.end; first += kBlockColumns)
        for (int64_t pass = 0; pass < passes_; ++pass) multiplyBlock(blockAt(first), pass);
      return;
    }
    for (int64_t pass = 0; pass < passes_; ++pass) {
      pack(rangeOf(pass));
      for (int64_t first = columns_.begin; first < columns_.end; first += kBlockColumns)
        multiplyBlock(blockAt(first), pass);
    }
  }

private:
  int64_t terms() const { return matmul_.products.terms; }
  int64_t wordsIn(int64_t count) const { return terms() == 1 ? count : ceilDiv(count, 2); }
  Range rangeOf(int64_t pass) const {
    return Range{0, matmul_.sizeK}.piece(pass, passes_, matmul_.unitK * terms());
  }
  Range blockAt(int64_t first) const { return {first, least(first + kBlockColumns, columns_.end)}; }

  float *panelAt(Range panel, Range rangeK) const {
    const int64_t earlier =
        holdsAll_ ? wordsIn(rangeK.begin) * roundUp(rows_.size(), simd_.lanes) : 0;
    return panels_ + earlier + (panel.begin - rows_.begin) * wordsIn(rangeK.size());
  }

  bool liesInPlace(Range panel) const { return matmul_.inPlace && panel.size() % simd_.lanes == 0; }

  void pack(Range rangeK) const {
    constexpr int64_t kStep = 32;
    const int64_t step = matmul_.packsInStep ? kStep : rangeK.size();
    for (int64_t first = rangeK.begin; first < rangeK.end; first += step)
      forEachPanel(simd_, rows_, [&](Range panel) {
        if (liesInPlace(panel)) return;
        const int64_t done = wordsIn(first - rangeK.begin) * roundUp(panel.size(), simd_.lanes);
        matmul_.pack(panel, {first, least(first + step, rangeK.end)}, panelAt(panel, rangeK) + done,
                     copies_);
      });
  }

  template <typename Visit> void forEachSegment(Range rows, Visit visit) const {
    const int64_t length = matmul_.segmentRows;
    for (int64_t segment = rows.begin / length; segment * length < rows.end; ++segment) {
      const int64_t start = segment * length, first = greatest(rows.begin, start);
      visit(segment, Range{first - start, least(rows.end - start, length)}, first - rows.begin);
    }
  }

  /// Scalars that are read across their rows would keep missing the cache, so they are copied, as
  /// are those that are no words yet.
  Matrix scalarsOf(Range columns, Range rangeK) const {
    const Source scalars = matmul_.scalars.from(columns.begin, rangeK.begin);
    const bool isAcross = scalars.columnStride != 1, isReadOften = panelCount_ >= 3;
    // Lines that lie a multiple of this apart share a few of the cache's sets.
    constexpr int64_t kCrowdingStride = 256;
    const bool missesCache = isReadOften || scalars.columnStride % kCrowdingStride == 0;
    if (scalars.holdsWords(terms(), rangeK.size()) && !(isAcross && missesCache))
      return scalars.words(terms());
    const int64_t unit = scalars.wordsPerElement();
    const Matrix copy =
        isAcross && !isReadOften
            ? Matrix{copies_, 1, kBlockColumns}
            : Matrix{copies_, roundUp(unit * wordsIn(rangeK.size()), 32) + 16, unit};
    matmul_.products.copy(scalars, copy, columns.size(), rangeK.size());
    return copy;
  }

  /// The scalars that this thread most likely needs after these.
  Source scalarsAfter(Range columns, int64_t pass) const {
    const bool goesDeeper = pass + 1 < passes_ && (holdsAll_ || columns.end == columns_.end);
    if (goesDeeper)
      return matmul_.scalars.from(holdsAll_ ? columns.begin : columns_.begin, rangeOf(pass).end);
    return matmul_.scalars.from(columns.end, holdsAll_ ? 0 : rangeOf(pass).begin);
  }

  void multiplyBlock(Range columns, int64_t pass) const {
    const Range rangeK = rangeOf(pass);
    const Matrix scalars = scalarsOf(columns, rangeK);
    const Source ahead = scalarsAfter(columns, pass);
    const bool isLast = pass + 1 == passes_, keepsSums = holdsAll_ && passes_ > 1;
    int64_t number = 0;
    forEachPanel(simd_, rows_, [&](Range panel) {
      const int64_t width = roundUp(panel.size(), simd_.lanes);
      float *sums = sums_ + (keepsSums ? (panel.begin - rows_.begin) * columns.size() : 0);
      Multiplication work{panelAt(panel, rangeK),
                          width,
                          width / simd_.lanes,
                          scalars,
                          columns.size(),
                          wordsIn(rangeK.size()),
                          sums,
                          width,
                          keepsSums && pass > 0};
      // Beyond the last column there is nothing to fetch.
      if (!isLast || columns.end < matmul_.columns) {
        work.ahead = ahead;
        work.aheadRows = Range{0, columns.size()}.piece(number++, panelCount_);
      }
      if (liesInPlace(panel)) {
        work.panel = matmul_.inPlace->at(panel.begin, rangeK.begin);
        work.panelStride = matmul_.inPlace->columnStride;
      }
      forEachSegment(panel, [&](int64_t segment, Range rows, int64_t lane) {
        Matrix out = matmul_.out.from(rows.begin, columns.begin);
        out.data += segment * matmul_.segmentStride;
        const bool isDirect = rows.size() == width && out.rowStride == 1;
        if (isDirect) {
          work.sums = out.data;
          work.sumsStride = out.columnStride;
          work.adds = pass > 0;
        }
        if (lane == 0) matmul_.products.multiply(work);
        if (!isDirect && (isLast || !keepsSums))
          matmul_.products.putSums({sums + lane, 1, width}, out, rows.size(), columns.size(),
                                   !keepsSums && pass > 0);
      });
    });
    if (isLast)
      forEachSegment(rows_, [&](int64_t segment, Range rows, int64_t) {
        matmul_.finish(segment, rows, columns);
      });
  }

  const Simd &simd_;
  const BlockedMatmul &matmul_;
  Range rows_, columns_;
  int64_t passes_, panelCount_ = 0;
  bool holdsAll_;
  float *sums_, *copies_, *panels_;
};

/// More blocks than the cache asks for fetch the scalars more often, but let threads pack less.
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

Cutting cuttingFor(const Task &task, int64_t columns, int64_t sizeK, int64_t unitK,
                   double packCost) {
  const int64_t passK = Range{0, sizeK}.piece(0, passesFor(sizeK, unitK), unitK).size();
  const int64_t forPass = least(cacheFloats() / 2 / greatest(passK, 1), kMaxBlockRows);
  const int64_t forAll =
      greatest(least(forPass, cacheFloats() / greatest(sizeK, 1)), kMinBlockRows);
  const int64_t rows = least(forAll, forPass) / kMaxLanes * kMaxLanes;
  // With a short K, a block is over too soon to be worth claiming alone.
  const int64_t blocks = greatest(kShortK / greatest(sizeK, 1), 1);
  if (holdsAllPasses(rows, sizeK))
    return {packCost, kFetchCost, rows / task.simd.lanes, kColumnUnit, blocks * kBlockColumns};
  const int64_t share = roundUp(ceilDiv(columns, task.team.threads), kColumnUnit);
  return {packCost, kFetchCost, forPass / task.simd.lanes, least(share, kWideColumnUnit), columns};
}

void multiplyBlocked(const Simd &simd, const BlockedMatmul &matmul, const Piece &piece) {
  PieceMatmul(simd, matmul, piece).run(piece.repeatsRows);
}

} // namespace sot::graph::library
