#pragma once

#include "graph/runtime/library/simd/doubles.h"
#include "graph/runtime/library/simd/halves.h"

namespace sot::graph::library {
namespace {

/// A tile's sums, one row of the panel and one scalar must fit in the registers.
constexpr int kPanelVectors = kRegisters == 32 ? 4 : 2, kMaxPanelVectors = kRegisters == 32 ? 4 : 3;

constexpr int tileColumns(int vectors) {
  if (vectors == 1) return 12;
  return kRegisters == 16 && vectors == 3 ? 4 : 6;
}

template <int Terms> SOT_INLINE Vector addProduct(Vector row, const float *scalar, Vector sum) {
  if constexpr (Terms == kDouble)
    return Vector(Doubles(sum) + Doubles(row) * Doubles(splatDouble(scalar)));
  else
    return multiplyAdd<Terms>(row, splatWord(scalar), sum);
}

template <int Terms> SOT_INLINE Vector addSums(Vector a, Vector b) {
  return Terms == kDouble ? Vector(Doubles(a) + Doubles(b)) : a + b;
}

template <int Terms, int Vectors, int Columns>
[[gnu::noinline]] void multiplyTile(const Multiplication &work, int64_t column, Range ahead) {
  Vector tile[Columns][Vectors];
  SOT_UNROLL for (auto &sums : tile) { SOT_UNROLL for (Vector &sum : sums) sum = Vector{}; }
  const float *panel = work.panel, *scalars = work.scalars.at(column, 0);
  const int64_t panelStride = work.panelStride, step = work.scalars.columnStride;
  const int64_t stride = work.scalars.rowStride;
  // A cache line of scalars has so many steps along K, and so many elements.
  constexpr int64_t kSteps = Terms == kDouble ? kLineFloats / 2 : kLineFloats;
  constexpr int64_t kElements = Terms == 2 ? 2 * kSteps : kSteps;
  for (int64_t k = 0; k < work.sizeK; k += kSteps) {
    // A diagonal meets every cache line, whether it is the rows or the columns that are dense.
    for (int64_t row = ahead.begin; row < ahead.end; ++row)
      __builtin_prefetch(work.ahead.at(row, k * (kElements / kSteps) + (row & (kElements - 1))), 0,
                         2);
    _Pragma("GCC unroll 1") for (int64_t left = least(kSteps, work.sizeK - k); left > 0;
                                 --left, panel += panelStride, scalars += step) {
      Vector row[Vectors];
      SOT_UNROLL for (int v = 0; v < Vectors; ++v) row[v] = load(panel + v * kLanes);
      SOT_UNROLL for (int j = 0; j < Columns; ++j) {
        SOT_UNROLL for (int v = 0; v < Vectors; ++v) {
          tile[j][v] = addProduct<Terms>(row[v], scalars + j * stride, tile[j][v]);
        }
      }
    }
  }
  float *sums = work.sums + column * work.sumsStride;
  const int64_t sumsStride = work.sumsStride;
  const bool adds = work.adds;
  SOT_UNROLL for (int j = 0; j < Columns; ++j, sums += sumsStride) {
    SOT_UNROLL for (int v = 0; v < Vectors; ++v) {
      store(sums + v * kLanes,
            adds ? addSums<Terms>(tile[j][v], load(sums + v * kLanes)) : tile[j][v]);
    }
  }
}

template <int Terms, int Vectors> void multiplyPanel(const Multiplication &work) {
  if constexpr (Vectors > 1)
    if (work.vectors < Vectors) return multiplyPanel<Terms, Vectors - 1>(work);
  const int64_t aheadRows = work.aheadRows.size();
  const int64_t aheadShare =
      aheadRows == 0 ? 0 : ceilDiv(aheadRows, ceilDiv(work.columns, tileColumns(Vectors)));
  int64_t column = 0, fetched = work.aheadRows.begin;
  auto cover = [&]<int Columns>() {
    for (; column + Columns <= work.columns; column += Columns, fetched += aheadShare)
      multiplyTile<Terms, Vectors, Columns>(
          work, column, {fetched, least(fetched + aheadShare, work.aheadRows.end)});
  };
  cover.template operator()<tileColumns(Vectors)>();
  cover.template operator()<4>();
  cover.template operator()<2>();
  cover.template operator()<1>();
}

} // namespace
} // namespace sot::graph::library
