#pragma once

// Turns an operand of any dtype into the words that a matmul's loops take.

#include "graph/runtime/library/simd/halves.h"
#include "graph/runtime/library/simd/transfer.h"

namespace sot::graph::library {
namespace {

/// What must be both converted and transposed goes through a tile of so many dense lines of words.
constexpr int64_t kTileLines = 16, kTileLength = 256;

/// The first `count` elements of a column.
inline Vector loadColumn(const Source &from, int64_t count) {
  if (from.isNarrow()) return loadNarrow(from.data, from.element, count, from.rowStride);
  const auto *floats = reinterpret_cast<const float *>(from.data);
  return from.rowStride == 1 ? loadFirst(floats, count)
                             : Mask({0, least(count, kLanes)}).gather(floats, from.rowStride);
}

/// `to` has dense columns.
inline void widenColumns(Source from, Matrix to, int64_t rows, int64_t columns) {
  const int64_t whole = from.rowStride == 1 ? rows / kLanes * kLanes : 0, bytes = from.itemSize();
  for (int64_t j = 0; j < columns; ++j) {
    const std::byte *source = from.at(0, j), *later = from.at(0, j + kTileLines);
    float *target = to.at(0, j);
    for (int64_t i = 0; i < whole; i += kLanes) {
      __builtin_prefetch(later + i * bytes, 0, 2);
      store(target + i, loadNarrow(source + i * bytes, from.element, kLanes));
    }
    for (int64_t i = whole; i < rows; i += kLanes)
      storeFirst(target + i, loadColumn(from.from(i, j), rows - i), rows - i);
  }
}

/// `to` has dense columns. A float32 is cut off to a bfloat16.
inline void pairColumns(Source from, Matrix to, int64_t rows, int64_t columns) {
  auto pair = [](Vector low, Vector high) {
    return Vector((Bits(low) >> 16) | (Bits(high) & 0xffff'0000));
  };
  for (int64_t j = 0; j < columns; j += 2) {
    const Source low = from.from(0, j), high = from.from(0, j + 1);
    const int64_t whole = from.rowStride == 1 && j + 1 < columns ? rows / kLanes * kLanes : 0;
    float *target = to.at(0, j / 2);
    auto loadWhole = [&](const Source &column, int64_t i) {
      return from.element == Element::Float32
                 ? load(column.words(1).data + i)
                 : widen(loadHalves(column.data + i * kHalfBytes, kLanes), Element::BFloat16);
    };
    for (int64_t i = 0; i < whole; i += kLanes)
      store(target + i, pair(loadWhole(low, i), loadWhole(high, i)));
    for (int64_t i = whole; i < rows; i += kLanes) {
      const Vector second = j + 1 < columns ? loadColumn(high.from(i, 0), rows - i) : Vector{};
      storeFirst(target + i, pair(loadColumn(low.from(i, 0), rows - i), second), rows - i);
    }
  }
}

/// Both have dense rows, so the pairs only need moving.
inline void pairRows(Source from, Matrix to, int64_t rows, int64_t columns) {
  for (int64_t i = 0; i < rows; ++i) {
    if (columns % 2 != 0) *to.at(i, columns / 2) = 0;
    std::memcpy(to.at(i, 0), from.at(i, 0), columns * kHalfBytes);
  }
}

template <int Terms> void copyWords(Source from, Matrix to, int64_t rows, int64_t sizeK) {
  if (from.holdsWords(Terms, sizeK))
    return transfer(from.words(Terms), to, rows, ceilDiv(sizeK, Terms), false);
  const bool alongK = from.columnStride == 1 && from.rowStride != 1 && from.isNarrow();
  auto convert = [&](Source some, Matrix words, int64_t height, int64_t width) {
    if (Terms == 2)
      (alongK ? pairRows : pairColumns)(some, words, height, width);
    else if (alongK)
      widenColumns(some.transposed(), words.transposed(), width, height);
    else
      widenColumns(some, words, height, width);
  };
  if ((alongK ? to.columnStride : to.rowStride) == 1) return convert(from, to, rows, sizeK);

  alignas(Vector) float memory[kTileLines * kTileLength];
  const Matrix tile{memory, alongK ? kTileLength : 1, alongK ? 1 : kTileLength};
  const int64_t tileRows = alongK ? kTileLines : kTileLength;
  const int64_t tileK = (alongK ? kTileLength : kTileLines) * Terms;
  for (int64_t i = 0; i < rows; i += tileRows)
    for (int64_t k = 0; k < sizeK; k += tileK) {
      const int64_t height = least(tileRows, rows - i), width = least(tileK, sizeK - k);
      convert(from.from(i, k), tile, height, width);
      transfer(tile, to.from(i, k / Terms), height, ceilDiv(width, Terms), false);
    }
}

/// Idle lanes get a quiet NaN, with which no arithmetic raises an exception.
template <int Terms> void packWords(Source from, float *panel, int64_t rows, int64_t sizeK) {
  const int64_t width = roundUp(rows, kLanes);
  if (width != rows)
    for (int64_t k = 1; k <= ceilDiv(sizeK, Terms); ++k)
      store(panel + k * width - kLanes, splat(__builtin_nanf("")));
  copyWords<Terms>(from, {panel, 1, width}, rows, sizeK);
}

} // namespace
} // namespace sot::graph::library
