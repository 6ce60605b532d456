#pragma once

// Matmuls with so few rows that reading the other operand, once and in order, is all that counts.

#include "graph/runtime/library/simd/vectors.h"

namespace sot::graph::library {
namespace {

template <int Rows, int Columns> void dotTile(Matrix few, Matrix many, Matrix out, int64_t sizeK) {
  Vector tile[Rows][Columns];
  SOT_UNROLL for (auto &sums : tile) { SOT_UNROLL for (Vector &sum : sums) sum = Vector{}; }
  auto accumulate = [&](int64_t k, auto read) __attribute__((always_inline)) {
    Vector column[Columns];
    SOT_UNROLL for (int j = 0; j < Columns; ++j) {
      column[j] = read(many.data + j * many.rowStride + k);
      // Without multiplications to hide behind, fetching ahead only doubles the loads.
      if (Rows > 2) __builtin_prefetch(many.data + (j + Columns) * many.rowStride + k, 0, 2);
    }
    SOT_UNROLL for (int i = 0; i < Rows; ++i) {
      const Vector row = read(few.data + i * few.rowStride + k);
      SOT_UNROLL for (int j = 0; j < Columns; ++j) tile[i][j] += row * column[j];
    }
  };
  int64_t k = 0;
  for (; k + kLanes <= sizeK; k += kLanes) accumulate(k, [](const float *at) { return load(at); });
  if (k < sizeK) accumulate(k, [&](const float *at) { return loadFirst(at, sizeK - k); });
  SOT_UNROLL for (int i = 0; i < Rows; ++i) {
    SOT_UNROLL for (int j = 0; j < Columns; ++j) * out.at(i, j) = sumOfLanes(tile[i][j]);
  }
}

template <int Columns>
void dotColumns(Matrix few, Matrix many, Matrix out, int64_t rows, int64_t sizeK) {
  constexpr decltype(&dotTile<1, 1>) kTiles[] = {dotTile<1, Columns>, dotTile<2, Columns>,
                                                 dotTile<3, Columns>, dotTile<4, Columns>};
  for (int64_t i = 0; i < rows; i += 4)
    kTiles[least(rows - i, 4) - 1](few.from(i, 0), many, out.from(i, 0), sizeK);
}

inline void dots(Matrix few, Matrix many, Matrix out, int64_t rows, int64_t columns,
                 int64_t sizeK) {
  constexpr int kColumns = kRegisters == 32 ? 4 : 3;
  int64_t j = 0;
  for (; j + kColumns <= columns; j += kColumns)
    dotColumns<kColumns>(few, many.from(j, 0), out.from(0, j), rows, sizeK);
  for (; j < columns; ++j) dotColumns<1>(few, many.from(j, 0), out.from(0, j), rows, sizeK);
}

template <int Rows, int Steps>
void combineTile(Matrix few, Matrix many, Matrix out, int64_t columns) {
  Vector scalars[Rows][Steps];
  SOT_UNROLL for (int i = 0; i < Rows; ++i) {
    SOT_UNROLL for (int k = 0; k < Steps; ++k) scalars[i][k] = splat(*few.at(i, k));
  }
  auto update = [&](int64_t j, int64_t count) __attribute__((always_inline)) {
    Vector terms[Steps];
    SOT_UNROLL for (int k = 0; k < Steps; ++k) {
      terms[k] = loadFirst(many.data + k * many.columnStride + j, count);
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

inline void combine(Matrix few, Matrix many, Matrix out, int64_t rows, int64_t columns,
                    int64_t sizeK) {
  for (int64_t i = 0; i < rows; ++i) std::memset(out.at(i, 0), 0, columns * sizeof(float));
  int64_t k = 0;
  auto cover = [&]<int Steps>() {
    for (; k + Steps <= sizeK; k += Steps)
      for (int64_t i = 0; i < rows; i += 2)
        (i + 1 < rows ? combineTile<2, Steps> : combineTile<1, Steps>)(few.from(i, k),
                                                                       many.from(0, k),
                                                                       out.from(i, 0), columns);
  };
  cover.template operator()<4>();
  cover.template operator()<1>();
}

} // namespace
} // namespace sot::graph::library
