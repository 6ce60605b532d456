#include "graph/runtime/matmul.h"

#include "graph/codegen/target.h"

#include <algorithm>
#include <bit>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace sot::graph::matmul {

bool isAvailable() { return hostTarget().hasAvx512; }

#ifdef __x86_64__
#define SOT_AVX512 [[gnu::target("avx512f")]]
#define SOT_AVX512_INLINE [[gnu::target("avx512f"), gnu::always_inline]] inline
#define SOT_UNROLL _Pragma("GCC unroll 16")

namespace {

/// A tile's 24 sums, 4 packed vectors and one broadcast value fit in the 32 registers.
constexpr int64_t kLanes = 16, kTileVectors = 4, kTileColumns = 6;
constexpr int64_t kTileRows = kTileVectors * kLanes;

using Square = __m512[kLanes];

struct Matrix {
  float *data;
  int64_t rowStride, columnStride;

  float *at(int64_t row, int64_t column) const {
    return data + row * rowStride + column * columnStride;
  }
  Matrix from(int64_t row, int64_t column) const {
    return {at(row, column), rowStride, columnStride};
  }
};

int64_t ceilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }

/// Where share number `part` of `count` rows begins. Even shares of whole vectors avoid a narrow
/// last tile, which would run at a fraction of the speed.
int64_t shareStart(int64_t count, int64_t part, int64_t parts) {
  return std::min(count, ceilDiv(ceilDiv(count, kLanes) * part, parts) * kLanes);
}

__mmask16 firstLanes(int64_t count) { return (1U << std::min(count, kLanes)) - 1; }

SOT_AVX512_INLINE void transpose(Square &square) {
  const __m512i low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
  const __m512i high = _mm512_add_epi32(low, _mm512_set1_epi32(kLanes / 2));
  // Each perfect shuffle rotates the bits of an element's position by one.
  SOT_UNROLL for (int64_t bit = 1; bit < kLanes; bit *= 2) {
    Square next;
    SOT_UNROLL for (int64_t i = 0; i < kLanes / 2; ++i) {
      next[2 * i] = _mm512_permutex2var_ps(square[i], low, square[i + kLanes / 2]);
      next[2 * i + 1] = _mm512_permutex2var_ps(square[i], high, square[i + kLanes / 2]);
    }
    SOT_UNROLL for (int64_t i = 0; i < kLanes; ++i) square[i] = next[i];
  }
}

template <bool Adds> SOT_AVX512_INLINE void put(float *target, __mmask16 mask, __m512 value) {
  if (Adds) value = _mm512_maskz_add_ps(mask, value, _mm512_maskz_loadu_ps(mask, target));
  _mm512_mask_storeu_ps(target, mask, value);
}

/// Copies or adds at most 16 by 16 elements, from dense rows to dense columns.
template <bool Adds>
SOT_AVX512_INLINE void transferSquare(Matrix from, Matrix to, int64_t rows, int64_t columns) {
  Square square;
  SOT_UNROLL for (int64_t i = 0; i < kLanes; ++i) {
    square[i] = _mm512_maskz_loadu_ps(firstLanes(columns), from.data);
    if (i + 1 < rows) from.data += from.rowStride;
  }
  transpose(square);
  SOT_UNROLL for (int64_t j = 0; j < kLanes; ++j) {
    if (j < columns) put<Adds>(to.data + j * to.columnStride, firstLanes(rows), square[j]);
  }
}

/// Copies or adds a matrix to another, whatever their layouts.
template <bool Adds>
SOT_AVX512 void transfer(Matrix from, Matrix to, int64_t rows, int64_t columns) {
  if (to.rowStride != 1) {
    std::swap(from.rowStride, from.columnStride);
    std::swap(to.rowStride, to.columnStride);
    std::swap(rows, columns);
  }
  if (to.rowStride == 1 && from.rowStride == 1) {
    for (int64_t j = 0; j < columns; ++j)
      for (int64_t i = 0; i < rows; i += kLanes) {
        const __mmask16 mask = firstLanes(rows - i);
        put<Adds>(to.at(i, j), mask, _mm512_maskz_loadu_ps(mask, from.at(i, j)));
      }
  } else if (to.rowStride == 1 && from.rowStride == 0) {
    for (int64_t j = 0; j < columns; ++j)
      for (int64_t i = 0; i < rows; i += kLanes)
        put<Adds>(to.at(i, j), firstLanes(rows - i), _mm512_set1_ps(*from.at(0, j)));
  } else if (to.rowStride == 1 && from.columnStride == 1) {
    for (int64_t i = 0; i < rows; i += kLanes)
      for (int64_t j = 0; j < columns; j += kLanes)
        if (i + kLanes <= rows && j + kLanes <= columns)
          transferSquare<Adds>(from.from(i, j), to.from(i, j), kLanes, kLanes);
        else
          transferSquare<Adds>(from.from(i, j), to.from(i, j), rows - i, columns - j);
  } else {
    for (int64_t j = 0; j < columns; ++j)
      for (int64_t i = 0; i < rows; ++i)
        *to.at(i, j) = Adds ? *to.at(i, j) + *from.at(i, j) : *from.at(i, j);
  }
}

/// Idle lanes get a quiet NaN, with which no arithmetic raises an exception.
SOT_AVX512 void pack(Matrix from, float *panel, int64_t rows, int64_t depth) {
  const int64_t width = ceilDiv(rows, kLanes) * kLanes;
  if (width != rows)
    for (int64_t k = 1; k <= depth; ++k)
      _mm512_storeu_ps(panel + k * width - kLanes, _mm512_set1_ps(__builtin_nanf("")));
  transfer<false>(from, {panel, 1, width}, rows, depth);
}

/// Writes kTileColumns columns of `sums`. Those beyond `columns` repeat the last one.
template <int Vectors>
SOT_AVX512 void multiplyTile(const float *panel, Matrix broadcast, int64_t columns, int64_t depth,
                             float *sums) {
  const float *sources[kTileColumns];
  __m512 tile[kTileColumns][Vectors];
  SOT_UNROLL for (int64_t j = 0; j < kTileColumns; ++j) {
    sources[j] = broadcast.at(std::min(j, columns - 1), 0);
    SOT_UNROLL for (int64_t v = 0; v < Vectors; ++v) tile[j][v] = _mm512_setzero_ps();
  }
  const int64_t step = broadcast.columnStride, nextTile = kTileColumns * broadcast.rowStride;
  for (int64_t k = 0, offset = 0; k < depth;) {
    // These rows are too short for the hardware to see them coming.
    SOT_UNROLL for (const float *source : sources) {
      __builtin_prefetch(source + offset + nextTile, 0, 2);
    }
    const int64_t stop = std::min(k + kLanes, depth);
    for (; k < stop; ++k, offset += step, panel += Vectors * kLanes) {
      __m512 packed[Vectors];
      SOT_UNROLL for (int64_t v = 0; v < Vectors; ++v) {
        packed[v] = _mm512_loadu_ps(panel + v * kLanes);
      }
      SOT_UNROLL for (int64_t j = 0; j < kTileColumns; ++j) {
        const __m512 factor = _mm512_set1_ps(sources[j][offset]);
        SOT_UNROLL for (int64_t v = 0; v < Vectors; ++v) {
          tile[j][v] = _mm512_fmadd_ps(packed[v], factor, tile[j][v]);
        }
      }
    }
  }
  SOT_UNROLL for (int64_t j = 0; j < kTileColumns; ++j) {
    SOT_UNROLL for (int64_t v = 0; v < Vectors; ++v) {
      _mm512_store_ps(sums + j * kTileRows + v * kLanes, tile[j][v]);
    }
  }
}

/// Asks for the share of `out` that goes with the tile at `column`, ahead of the stores.
void prefetchOutput(Matrix out, int64_t rows, int64_t columns, int64_t column) {
  if (out.rowStride == 1) {
    for (int64_t j = column; j < std::min(columns, column + kTileColumns); ++j)
      for (int64_t i = 0; i < rows; i += kLanes) __builtin_prefetch(out.at(i, j), 0, 2);
    return;
  }
  for (int64_t i = column / kTileColumns; i < rows; i += kBlockColumns / kTileColumns)
    for (int64_t j = 0; j < columns; j += kLanes) __builtin_prefetch(out.at(i, j), 0, 2);
}

struct Block {
  Matrix packed, broadcast, out, addend;
  int64_t rows, columns, depth;
  bool hasAddend;
};

void multiplyPanel(const float *panel, const Block &block, bool adds) {
  constexpr decltype(&multiplyTile<1>) kTiles[] = {multiplyTile<1>, multiplyTile<2>,
                                                   multiplyTile<3>, multiplyTile<4>};
  alignas(64) float sums[kBlockColumns * kTileRows];
  for (int64_t j = 0; j < block.columns; j += kTileColumns) {
    prefetchOutput(block.out, block.rows, block.columns, j);
    kTiles[(block.rows - 1) / kLanes](panel, block.broadcast.from(j, 0), block.columns - j,
                                      block.depth, sums + j * kTileRows);
  }
  if (block.hasAddend)
    transfer<true>(block.addend, {sums, 1, kTileRows}, block.rows, block.columns);
  (adds ? transfer<true> : transfer<false>)({sums, 1, kTileRows}, block.out, block.rows,
                                            block.columns);
}

/// Multiplies one row block. Each pass packs it once, and then goes over all the columns.
void multiplyRows(const Block &all, float *scratch) {
  const int64_t passes = std::max<int64_t>(1, ceilDiv(all.depth, kBlockDepth));
  const int64_t panels = ceilDiv(all.rows, kTileRows);
  for (int64_t pass = 0; pass < passes; ++pass) {
    const int64_t k = shareStart(all.depth, pass, passes);
    const int64_t depth = shareStart(all.depth, pass + 1, passes) - k;
    int64_t starts[kBlockRows / kTileRows + 1];
    for (int64_t part = 0; part <= panels; ++part)
      starts[part] = shareStart(all.rows, part, panels);
    for (int64_t j = 0; j < all.columns; j += kBlockColumns)
      for (int64_t part = 0; part < panels; ++part) {
        const int64_t i = starts[part], rows = starts[part + 1] - i;
        const Block block{all.packed.from(i, k),
                          all.broadcast.from(j, k),
                          all.out.from(i, j),
                          all.addend.from(i, j),
                          rows,
                          std::min(kBlockColumns, all.columns - j),
                          depth,
                          all.hasAddend && pass + 1 == passes};
        float *panel = scratch + i * depth;
        if (j == 0) pack(block.packed, panel, rows, depth);
        multiplyPanel(panel, block, pass > 0);
      }
  }
}

Block batchEntry(const int64_t *parameters, int64_t entry) {
  auto matrix = [&](Position first) {
    return Matrix{std::bit_cast<float *>(parameters[first]), parameters[first + 1],
                  parameters[first + 2]};
  };
  Block block{matrix(Packed),   matrix(Broadcast),   matrix(Out),       matrix(Addend),
              parameters[Rows], parameters[Columns], parameters[Depth], parameters[HasAddend] != 0};
  const int64_t *axis = parameters + BatchAxes;
  for (int64_t left = parameters[BatchRank]; left > 0; --left, entry /= axis[0], axis += 5) {
    block.packed.data += entry % axis[0] * axis[1];
    block.broadcast.data += entry % axis[0] * axis[2];
    block.out.data += entry % axis[0] * axis[3];
    block.addend.data += entry % axis[0] * axis[4];
  }
  return block;
}

} // namespace

uint8_t run(const int64_t *parameters, int64_t begin, int64_t end, void *scratch) {
  const int64_t rowBlocks = ceilDiv(parameters[Rows], kBlockRows);
  const int64_t columnBlocks = ceilDiv(parameters[Columns], kBlockColumns);
  while (begin < end) {
    const int64_t strip = begin / columnBlocks, first = begin % columnBlocks;
    const int64_t count = std::min(columnBlocks - first, end - begin);
    const Block all = batchEntry(parameters, strip / rowBlocks);
    const int64_t i = shareStart(all.rows, strip % rowBlocks, rowBlocks), j = first * kBlockColumns;
    multiplyRows({all.packed.from(i, 0), all.broadcast.from(j, 0), all.out.from(i, j),
                  all.addend.from(i, j), shareStart(all.rows, strip % rowBlocks + 1, rowBlocks) - i,
                  std::min(count * kBlockColumns, all.columns - j), all.depth, all.hasAddend},
                 static_cast<float *>(scratch));
    begin += count;
  }
  return 0;
}
#else
uint8_t run(const int64_t *, int64_t, int64_t, void *) { return 1; }
#endif

} // namespace sot::graph::matmul
