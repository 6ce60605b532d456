#pragma once

// Matmuls with so few rows that reading the other operand, once and in order, is all that counts.

#include "graph/runtime/library/simd/halves.h"

namespace sot::graph::library {
namespace {

/// A vector of words, from at most `count` items of so many bytes. The two dtypes of halves share
/// their code, since memory is slower than a branch.
template <int Bytes>
SOT_INLINE Vector loadWords(const std::byte *from, int64_t first, int64_t count, Element element) {
  if (Bytes == 1) return widenBytes(from + first, count);
  if (Bytes == kHalfBytes) return widen(loadHalves(from + first * kHalfBytes, count), element);
  return loadFirst(reinterpret_cast<const float *>(from) + first, count);
}

template <int Terms, int Bytes, int Rows, int Columns>
void dotTile(const Matrix &few, const Source &many, const Matrix &out, int64_t words) {
  const int64_t rowBytes = many.rowStride * (Bytes / Terms);
  Vector tile[Rows][Columns];
  SOT_UNROLL for (auto &sums : tile) { SOT_UNROLL for (Vector &sum : sums) sum = Vector{}; }
  auto accumulate = [&](int64_t k, int64_t count) __attribute__((always_inline)) {
    Vector column[Columns];
    SOT_UNROLL for (int j = 0; j < Columns; ++j) {
      column[j] = loadWords<Bytes>(many.data + j * rowBytes, k, count, many.element);
      // Without multiplications to hide behind, fetching ahead only doubles the loads. Rows of
      // halves end too soon for the hardware to do it.
      if (Rows > 2 || Bytes < 4 || Terms == 2)
        __builtin_prefetch(many.data + (j + Columns) * rowBytes + k * Bytes, 0, 2);
    }
    SOT_UNROLL for (int i = 0; i < Rows; ++i) {
      const Vector row = loadFirst(few.data + i * few.rowStride + k, count);
      SOT_UNROLL for (int j = 0; j < Columns; ++j) {
        tile[i][j] = multiplyAdd<Terms>(row, column[j], tile[i][j]);
      }
    }
  };
  int64_t k = 0;
  for (; k + kLanes <= words; k += kLanes) accumulate(k, kLanes);
  if (k < words) accumulate(k, words - k);
  SOT_UNROLL for (int i = 0; i < Rows; ++i) {
    SOT_UNROLL for (int j = 0; j < Columns; ++j) * out.at(i, j) = sumOfLanes(tile[i][j]);
  }
}

template <int Terms, int Bytes, int Columns>
void dotColumns(const Matrix &few, const Source &many, const Matrix &out, int64_t rows,
                int64_t words) {
  constexpr decltype(&dotTile<Terms, Bytes, 1, Columns>) kTiles[] = {
      dotTile<Terms, Bytes, 1, Columns>, dotTile<Terms, Bytes, 2, Columns>,
      dotTile<Terms, Bytes, 3, Columns>, dotTile<Terms, Bytes, 4, Columns>};
  for (int64_t i = 0; i < rows; i += 4)
    kTiles[least(rows - i, 4) - 1](few.from(i, 0), many, out.from(i, 0), words);
}

template <int Terms>
void dots(Matrix few, Source many, Matrix out, int64_t rows, int64_t columns, int64_t sizeK) {
  constexpr int kColumns = kRegisters == 32 ? 4 : 3;
  const auto some = Terms == 2 || !many.isNarrow() ? dotColumns<Terms, 4, kColumns>
                    : many.isHalf()                ? dotColumns<1, 2, kColumns>
                                                   : dotColumns<1, 1, kColumns>;
  int64_t j = 0;
  for (; j + kColumns <= columns; j += kColumns)
    some(few, many.from(j, 0), out.from(0, j), rows, sizeK / Terms);
  // A column that is left over fills a tile by itself.
  for (; j < columns; ++j)
    some(few, {many.at(j, 0), 0, 1, many.element}, {out.at(0, j), out.rowStride, 0}, rows,
         sizeK / Terms);
}

template <int Bytes, int Rows, int Steps>
void combineTile(Matrix few, Source many, Matrix out, int64_t columns) {
  const int64_t stepBytes = many.columnStride * many.itemSize();
  Vector scalars[Rows][Steps];
  SOT_UNROLL for (int i = 0; i < Rows; ++i) {
    SOT_UNROLL for (int k = 0; k < Steps; ++k) scalars[i][k] = splat(*few.at(i, k));
  }
  auto update = [&](int64_t j, int64_t count) __attribute__((always_inline)) {
    Vector terms[Steps];
    SOT_UNROLL for (int k = 0; k < Steps; ++k) {
      terms[k] = loadWords<Bytes>(many.data + k * stepBytes, j, count, many.element);
      if (Bytes < 4) __builtin_prefetch(many.data + (k + Steps) * stepBytes + j * Bytes, 0, 2);
    }
    SOT_UNROLL for (int i = 0; i < Rows; ++i) {
      float *to = out.data + i * out.rowStride + j;
      Vector sum = terms[0] * scalars[i][0];
      SOT_UNROLL for (int k = 1; k < Steps; ++k) sum += terms[k] * scalars[i][k];
      storeFirst(to, loadFirst(to, count) + sum, count);
    }
  };
  int64_t j = 0;
  for (; j + kLanes <= columns; j += kLanes) update(j, kLanes);
  if (j < columns) update(j, columns - j);
}

template <int Rows, int Steps> auto combineTileFor(const Source &many) {
  return !many.isNarrow() ? combineTile<4, Rows, Steps>
         : many.isHalf()  ? combineTile<2, Rows, Steps>
                          : combineTile<1, Rows, Steps>;
}

inline void combine(Matrix few, Source many, Matrix out, int64_t rows, int64_t columns,
                    int64_t sizeK) {
  for (int64_t i = 0; i < rows; ++i) std::memset(out.at(i, 0), 0, columns * sizeof(float));
  int64_t k = 0;
  auto cover = [&]<int Steps>() {
    const auto one = combineTileFor<1, Steps>(many), two = combineTileFor<2, Steps>(many);
    for (; k + Steps <= sizeK; k += Steps)
      for (int64_t i = 0; i < rows; i += 2)
        (i + 1 < rows ? two : one)(few.from(i, k), many.from(0, k), out.from(i, 0), columns);
  };
  cover.template operator()<4>();
  cover.template operator()<1>();
}

} // namespace
} // namespace sot::graph::library
