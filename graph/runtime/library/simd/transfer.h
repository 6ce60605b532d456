#pragma once

#include "graph/runtime/library/simd/vectors.h"

namespace sot::graph::library {
namespace {

template <bool Adds> SOT_INLINE void put(float *to, Vector value, int64_t count = kLanes) {
  if (Adds) value += loadFirst(to, count);
  storeFirst(to, value, count);
}

template <bool Adds> void transferElements(Matrix from, Matrix to, int64_t rows, int64_t columns) {
  for (int64_t j = 0; j < columns; ++j)
    for (int64_t i = 0; i < rows; ++i)
      *to.at(i, j) = Adds ? *to.at(i, j) + *from.at(i, j) : *from.at(i, j);
}

/// From dense rows to dense columns.
template <bool Adds>
void transferTransposed(Matrix from, Matrix to, int64_t rows, int64_t columns) {
  const int64_t quadColumns = columns / 4 * 4;
  // Each row is read from start to end, while the rows that come next are fetched.
  for (int64_t first = 0; first < rows; first += kLineFloats) {
    const int64_t last = least(rows, first + kLineFloats);
    for (int64_t line = 0; line < quadColumns; line += kLineFloats) {
      // Rows may lie a multiple of a page apart, and the cache keeps only a few such lines.
      Vector square[kLineFloats][kLineFloats / kLanes];
      const int64_t width = least(kLineFloats, quadColumns - line);
      for (int64_t i = 0; i < kLineFloats; ++i) {
        const float *source = from.data + least(first + i, last - 1) * from.rowStride + line;
        __builtin_prefetch(source + kLineFloats * from.rowStride, 0, 2);
        SOT_UNROLL for (int v = 0; v < kLineFloats / kLanes; ++v) square[i][v] =
            width > v * kLanes ? loadFirst(source + v * kLanes, width - v * kLanes) : Vector{};
      }
      for (int64_t j = 0; j < width; j += 4)
        for (int64_t i = first; i < last; i += kLanes) {
          float *target = to.data + i + (line + j) * to.columnStride;
          Vector quad[4];
          loadColumns(
              [&](int row) { return reinterpret_cast<float *>(square[i - first + row]) + j; },
              quad);
          SOT_UNROLL for (int n = 0; n < 4; ++n)
              put<Adds>(target + n * to.columnStride, quad[n], rows - i);
        }
    }
  }
  transferElements<Adds>(from.from(0, quadColumns), to.from(0, quadColumns), rows,
                         columns - quadColumns);
}

template <bool Adds> void transferAny(Matrix from, Matrix to, int64_t rows, int64_t columns) {
  if (to.rowStride != 1 && to.columnStride == 1)
    return transferAny<Adds>(from.transposed(), to.transposed(), columns, rows);
  if (to.rowStride == 1 && from.rowStride == 1) {
    int64_t j = 0;
    // Short columns that lie back to back go as whole vectors, whose excess the next overwrites.
    if (!Adds && rows < kLanes && to.columnStride == rows && from.columnStride >= kLanes)
      for (; (columns - j) * rows >= kLanes && j + 1 < columns; ++j)
        store(to.at(0, j), load(from.at(0, j)));
    for (; j < columns; ++j) {
      const float *source = from.at(0, j);
      float *target = to.at(0, j);
      int64_t i = 0;
      for (; i + kLanes <= rows; i += kLanes) put<Adds>(target + i, load(source + i));
      if (i < rows) put<Adds>(target + i, loadFirst(source + i, rows - i), rows - i);
    }
  } else if (to.rowStride == 1 && from.rowStride == 0) {
    for (int64_t j = 0; j < columns; ++j)
      for (int64_t i = 0; i < rows; i += kLanes)
        put<Adds>(to.at(i, j), splat(*from.at(0, j)), rows - i);
  } else if (to.rowStride == 1 && from.columnStride == 1) {
    transferTransposed<Adds>(from, to, rows, columns);
  } else {
    transferElements<Adds>(from, to, rows, columns);
  }
}

inline void transfer(Matrix from, Matrix to, int64_t rows, int64_t columns, bool adds) {
  (adds ? transferAny<true> : transferAny<false>)(from, to, rows, columns);
}

inline bool isFinite(Matrix matrix, int64_t rows, int64_t columns) {
  if (matrix.columnStride == 1 && matrix.rowStride != 1)
    return isFinite(matrix.transposed(), columns, rows);
  if (matrix.rowStride == 1 && matrix.columnStride == rows && columns > 1)
    return isFinite(matrix, rows * columns, 1);
  constexpr int32_t kExponent = 0x7f80'0000;
  Ints found{};
  auto visit = [&](Vector some) { found |= (Ints(some) & kExponent) == kExponent; };
  for (int64_t j = 0; j < columns; ++j) {
    const float *column = matrix.at(0, j);
    if (matrix.rowStride != 1 || rows < kLanes) {
      for (int64_t i = 0; i < rows; ++i) visit(splat(column[i * matrix.rowStride]));
      continue;
    }
    _Pragma("GCC unroll 4") for (int64_t i = 0; i + kLanes < rows; i += kLanes)
        visit(load(column + i));
    visit(load(column + rows - kLanes));
  }
  for (int lane = 0; lane < kLanes; ++lane)
    if (found[lane] != 0) return false;
  return true;
}

} // namespace
} // namespace sot::graph::library
