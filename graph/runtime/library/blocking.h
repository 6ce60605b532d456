#pragma once

#include "graph/runtime/library/kernels.h"

#include "graph/runtime/function_ref.h"

// What the library kernels that come down to a matmul share. One operand's rows run along vectors
// and are packed into panels. The other's elements, the scalars, are broadcast from where they lie.

namespace sot::graph::library {

/// How matmuls are cut into pieces for the threads.
struct Cutting {
  /// In the time of one vector multiplication: packing a vector, and fetching a scalar for a block.
  double pack, fetch;
  /// The most vectors in a block of rows.
  int64_t blockVectors;
  /// Columns are cut at multiples of the first, and a piece has at most the second.
  int64_t columnUnit, mostColumns;
};

/// Some columns of one block of rows.
struct Piece {
  int64_t matrix;
  Range rows, columns;
  float *scratch;
  /// Whether the last piece that used this scratch memory had the same rows.
  bool repeatsRows;
};

/// Fetching a scalar that no cache holds, and packing a vector of windows.
inline constexpr double kFetchCost = 1, kPackCost = 8;

/// Has the threads visit the pieces of `matrices` matmuls. Tells whether every visit succeeded.
bool sharePieces(const Task &task, int64_t matrices, int64_t rows, int64_t columns,
                 const Cutting &cutting, FunctionRef<bool(const Piece &)> visit);

void forEachPanel(const Simd &simd, Range rows, FunctionRef<void(Range)> visit);

struct BlockedMatmul {
  const Products &products;
  /// K is cut only at multiples of `unitK` words.
  int64_t sizeK, unitK, columns;
  /// Columns by K.
  Source scalars;
  /// It may use `kSpareFloats` at `spare`.
  FunctionRef<void(Range rows, Range rangeK, float *panel, float *spare)> pack;
  /// Whether neighbouring panels come from neighbouring memory, and so are best packed in step.
  bool packsInStep;
  /// Rows by columns. After each `segmentRows` rows, a new segment begins.
  Matrix out;
  int64_t segmentRows, segmentStride;
  FunctionRef<void(int64_t segment, Range rows, Range columns)> finish;
  /// Rows by K, with dense columns. If set, whole vectors are read from here and not packed.
  const Matrix *inPlace = nullptr;
};

/// The most that `unitK` may be.
inline constexpr int64_t kMaxUnitK = 1024;
inline constexpr int64_t kSpareFloats = 64 * kMaxUnitK;

/// The cutting that suits `multiplyBlocked`. Here K counts words.
Cutting cuttingFor(const Task &task, int64_t columns, int64_t sizeK, int64_t unitK,
                   double packCost);

void multiplyBlocked(const Simd &simd, const BlockedMatmul &matmul, const Piece &piece);

} // namespace sot::graph::library
