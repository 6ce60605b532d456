#include "graph/routines/blocking.h"

#include <algorithm>
#include <cmath>

#include <unistd.h>

namespace sot::graph::routines {

namespace {

/// A multiple of every tile's columns and of every vector's lanes.
constexpr int64_t kBlockColumns = 96;
constexpr int64_t kPassDepth = 512, kMaxBlockRows = 512;
/// Threads split the columns at multiples of this.
constexpr int64_t kColumnUnit = 16;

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

/// One pass over one block of rows.
class Pass {
public:
  Pass(const Task &task, const BlockedProduct &product, Range rows, Range depths)
      : simd_(task.simd), product_(product), rows_(rows), depths_(depths), sums_(task.scratch),
        copies_(sums_ + kBlockColumns * simd_.maxPanelVectors * simd_.lanes),
        panels_(copies_ + kBlockColumns * (kMaxDepthUnit + 16)) {}

  void run(Range columns) {
    forEachPanel(simd_, rows_, [&](Range panel) {
      product_.pack(panel, depths_, panelAt(panel));
      ++panelCount_;
    });
    for (int64_t first = columns.begin; first < columns.end; first += kBlockColumns) {
      const Range block{first, least(first + kBlockColumns, columns.end)};
      Range ahead{block.end, least(block.end + kBlockColumns, columns.end)};
      int64_t aheadDepth = depths_.begin;
      if (ahead.size() == 0) {
        ahead = {columns.begin, least(columns.begin + kBlockColumns, columns.end)};
        aheadDepth = depths_.end % greatest(product_.depth, 1);
      }
      multiplyBlock(block, ahead, aheadDepth);
      if (depths_.end < product_.depth) continue;
      forEachSegment(rows_, [&](int64_t segment, Range rows, int64_t) {
        product_.finish(segment, rows, block);
      });
    }
  }

private:
  float *panelAt(Range panel) const {
    return panels_ + (panel.begin - rows_.begin) * depths_.size();
  }

  template <typename Visit> void forEachSegment(Range rows, Visit visit) const {
    const int64_t length = product_.segmentRows;
    for (int64_t segment = rows.begin / length; segment * length < rows.end; ++segment) {
      const int64_t start = segment * length, first = greatest(rows.begin, start);
      visit(segment, Range{first - start, least(rows.end - start, length)}, first - rows.begin);
    }
  }

  /// Factors that are read across their rows would keep missing the cache, so they are copied.
  Matrix factorsOf(Range columns) const {
    const Matrix factors = product_.factors.from(columns.begin, depths_.begin);
    if (factors.columnStride == 1 || panelCount_ < 3) return factors;
    const Matrix copy{copies_, roundUp(depths_.size(), 32) + 16, 1};
    simd_.transfer(factors, copy, columns.size(), depths_.size(), false);
    return copy;
  }

  void multiplyBlock(Range columns, Range ahead, int64_t aheadDepth) const {
    const Matrix factors = factorsOf(columns);
    int64_t number = 0;
    forEachPanel(simd_, rows_, [&](Range panel) {
      const int64_t width = roundUp(panel.size(), simd_.lanes);
      Multiplication work{panelAt(panel), width,          width / simd_.lanes,
                          factors,        columns.size(), depths_.size(),
                          sums_,          width};
      if (product_.factors.columnStride == 1) {
        const Range share = ahead.piece(number++, panelCount_);
        work.ahead = product_.factors.from(share.begin, aheadDepth);
        work.aheadRows = share.size();
      }
      forEachSegment(panel, [&](int64_t segment, Range rows, int64_t lane) {
        Matrix out = product_.out.from(rows.begin, columns.begin);
        out.data += segment * product_.segmentStride;
        const bool isDirect = rows.size() == width && out.rowStride == 1;
        if (isDirect) {
          work.sums = out.data;
          work.sumsStride = out.columnStride;
          work.adds = depths_.begin > 0;
        }
        if (lane == 0) simd_.multiply(work);
        if (!isDirect)
          simd_.transfer({sums_ + lane, 1, width}, out, rows.size(), columns.size(),
                         depths_.begin > 0);
      });
    });
  }

  const Simd &simd_;
  const BlockedProduct &product_;
  Range rows_, depths_;
  float *sums_, *copies_, *panels_;
  int64_t panelCount_ = 0;
};

} // namespace

void forShare(const Task &task, int64_t matrices, int64_t rows, int64_t columns,
              const Overheads &overheads, llvm::function_ref<void(int64_t, Range, Range)> visit) {
  const int64_t lanes = task.simd.lanes, vectors = ceilDiv(rows, lanes);
  const Range allVectors{0, matrices * vectors}, allColumns{0, columns};
  int64_t columnParts = 1;
  double best = HUGE_VAL;
  for (int64_t parts = 1; parts <= task.parts; ++parts) {
    if (task.parts % parts != 0) continue;
    const int64_t height = allVectors.piece(0, task.parts / parts).size();
    const auto width = static_cast<double>(allColumns.piece(0, parts, kColumnUnit).size());
    const int64_t blocks = ceilDiv(height, least(vectors, overheads.blockVectors));
    const double cost = static_cast<double>(height) * (width + overheads.pack) +
                        static_cast<double>(blocks) * width * overheads.fetch;
    if (cost >= best) continue;
    best = cost;
    columnParts = parts;
  }
  const Range share = allVectors.piece(task.part / columnParts, task.parts / columnParts);
  const Range shareOfColumns = allColumns.piece(task.part % columnParts, columnParts, kColumnUnit);
  if (share.size() == 0 || shareOfColumns.size() == 0) return;
  for (int64_t matrix = share.begin / vectors; matrix * vectors < share.end; ++matrix) {
    const int64_t start = matrix * vectors;
    visit(matrix,
          {greatest(share.begin - start, 0) * lanes, least((share.end - start) * lanes, rows)},
          shareOfColumns);
  }
}

void forEachBlock(const Simd &simd, Range rows, int64_t blockVectors,
                  llvm::function_ref<void(Range)> visit) {
  const int64_t blocks = ceilDiv(ceilDiv(rows.size(), simd.lanes), blockVectors);
  for (int64_t block = 0; block < blocks; ++block) visit(rows.piece(block, blocks, simd.lanes));
}

void forEachPanel(const Simd &simd, Range rows, llvm::function_ref<void(Range)> visit) {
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

int64_t blockVectorsFor(const Simd &simd, int64_t depth, int64_t depthUnit) {
  const int64_t passDepth = Range{0, depth}.piece(0, passesFor(depth, depthUnit), depthUnit).size();

  return least(cacheFloats() / 2 / greatest(passDepth, 1), kMaxBlockRows) / simd.lanes;
}

void multiplyBlocked(const Task &task, const BlockedProduct &product, Range rows, Range columns) {
  const int64_t passes = passesFor(product.depth, product.depthUnit);
  const int64_t blockVectors = blockVectorsFor(task.simd, product.depth, product.depthUnit);
  forEachBlock(task.simd, rows, blockVectors, [&](Range block) {
    for (int64_t pass = 0; pass < passes; ++pass)
      Pass(task, product, block, Range{0, product.depth}.piece(pass, passes, product.depthUnit))
          .run(columns);
  });
}

} // namespace sot::graph::routines
