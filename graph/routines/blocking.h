#pragma once

#include "graph/routines/routines.h"

#include <llvm/ADT/STLFunctionalExtras.h>

// What the routines that come down to a matrix product share. Rows run along vectors and are packed
// into panels. The factors of the columns are broadcast from where they lie.

namespace sot::graph::routines {

/// What threads repeat if they share the work, in the time of one vector multiplication.
struct Overheads {
  /// Packing a vector, and fetching a factor for a block of `blockVectors`.
  double pack, fetch;
  int64_t blockVectors;
};

/// Fetching a factor that no cache holds, and packing a vector of windows.
inline constexpr double kFetchCost = 1, kPackCost = 8;

/// Cuts `matrices` products into rectangles, one for each thread, and visits this task's share.
void forShare(const Task &task, int64_t matrices, int64_t rows, int64_t columns,
              const Overheads &overheads,
              llvm::function_ref<void(int64_t matrix, Range rows, Range columns)> visit);

/// Cuts rows into blocks of about `blockVectors`, or a block into panels.
void forEachBlock(const Simd &simd, Range rows, int64_t blockVectors,
                  llvm::function_ref<void(Range)> visit);
void forEachPanel(const Simd &simd, Range rows, llvm::function_ref<void(Range)> visit);

struct BlockedProduct {
  /// The depth is cut only at multiples of `depthUnit`.
  int64_t depth, depthUnit;
  /// Columns by depth.
  Matrix factors;
  llvm::function_ref<void(Range rows, Range depths, float *panel)> pack;
  /// Rows by columns. After each `segmentRows` rows, a new segment begins.
  Matrix out;
  int64_t segmentRows, segmentStride;
  llvm::function_ref<void(int64_t segment, Range rows, Range columns)> finish;
};

/// The most that `depthUnit` may be.
inline constexpr int64_t kMaxDepthUnit = 1024;

/// The number of vectors in a block whose panels stay in the cache.
int64_t blockVectorsFor(const Simd &simd, int64_t depth, int64_t depthUnit);

void multiplyBlocked(const Task &task, const BlockedProduct &product, Range rows, Range columns);

} // namespace sot::graph::routines
