#pragma once

// A float64 takes two words. Along the vectors, positions and counts are those of the words.

#include "graph/runtime/library/simd/vectors.h"

namespace sot::graph::library {
namespace {

/// In place of the number of terms in a word.
constexpr int kDouble = 0;
constexpr int64_t kDoubleLanes = kLanes / 2;

using Doubles [[gnu::vector_size(4 * kLanes)]] = double;

SOT_INLINE double *doubleAt(const Matrix &words, int64_t row, int64_t column) {
  return reinterpret_cast<double *>(words.at(row, column));
}

SOT_INLINE Vector splatDouble(const float *from) { return Vector(load<double>(from) - Doubles{}); }

inline void copyDoubles(Source from, Matrix to, int64_t rows, int64_t sizeK) {
  const Matrix words = from.words(1);
  // A few lines of each side stay in the innermost cache.
  constexpr int64_t kBand = 8;
  for (int64_t first = 0; first < rows; first += kBand)
    for (int64_t k = 0; k < sizeK; ++k) {
      if (first + kBand > rows) {
        for (int64_t i = first; i < rows; ++i) *doubleAt(to, i, k) = *doubleAt(words, i, k);
        continue;
      }
      SOT_UNROLL for (int64_t i = 0; i < kBand; ++i) {
        *doubleAt(to, first + i, k) = *doubleAt(words, first + i, k);
      }
    }
}

/// Idle lanes get a quiet NaN, with which no arithmetic raises an exception.
inline void packDoubles(Source from, float *panel, int64_t rows, int64_t sizeK) {
  const int64_t width = roundUp(2 * rows, kLanes);
  const int64_t whole = from.rowStride == 1 ? rows / kDoubleLanes * kDoubleLanes : 0;
  const Matrix words = from.words(1), to{panel, 2, width};
  for (int64_t k = 0; k < sizeK; ++k) {
    if (width != 2 * rows) store(to.at(0, k + 1) - kLanes, Vector(__builtin_nan("") - Doubles{}));
    for (int64_t i = 0; i < whole; i += kDoubleLanes) store(to.at(i, k), load(words.at(i, k)));
  }
  copyDoubles(from.from(whole, 0), to.from(whole, 0), rows - whole, sizeK);
}

inline void transferDoubles(Matrix from, Matrix to, int64_t rows, int64_t columns, bool adds) {
  for (int64_t j = 0; j < columns; ++j) {
    int64_t i = 0;
    for (; to.rowStride == 1 && !adds && i < rows; i += kLanes)
      storeFirst(to.at(i, j), load(from.at(i, j)), rows - i);
    for (; i < rows; i += 2)
      *doubleAt(to, i, j) =
          adds ? *doubleAt(to, i, j) + *doubleAt(from, i, j) : *doubleAt(from, i, j);
  }
}

inline bool areFiniteDoubles(Matrix words, int64_t rows, int64_t columns) {
  using Longs [[gnu::vector_size(4 * kLanes)]] = uint64_t;
  // Adding one to an exponent of all ones carries into the sign.
  auto carry = [](auto bits) { return (bits & 0x7ff0'0000'0000'0000) + 0x0010'0000'0000'0000; };
  Longs any{};
  const int64_t whole = words.rowStride == 1 ? rows / kLanes * kLanes : 0;
  for (int64_t j = 0; j < columns; ++j) {
    for (int64_t i = 0; i < whole; i += kLanes) any |= carry(load<Longs>(words.at(0, j) + i));
    for (int64_t i = whole; i < rows; i += 2) any |= carry(load<uint64_t>(words.at(i, j)));
  }
  for (int64_t lane = 0; lane < kDoubleLanes; ++lane)
    if (any[lane] >> 63) return false;
  return true;
}

} // namespace
} // namespace sot::graph::library
