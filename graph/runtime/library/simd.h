#pragma once

#include "graph/runtime/library/matrix.h"

namespace sot::graph::library {

/// `sums[j][i]` gets the sum over k of `panel[k][i] * scalars(j, k)`, where i runs along vectors.
/// The operands are words, and `sizeK` counts those.
struct Multiplication {
  const float *panel;
  int64_t panelStride, vectors;
  Matrix scalars;
  int64_t columns, sizeK;
  float *sums;
  int64_t sumsStride;
  bool adds = false;
  /// The rows of the scalars that are needed soon.
  Source ahead = {};
  Range aheadRows = {};
};

/// The state of a softmax that sees its keys block by block. Queries run along vectors.
struct RunningSoftmax {
  int64_t width, features;
  float *peaks, *totals;
  /// `[features][width]`: the values so far, weighted but not yet divided by `totals`.
  float *sums;
};

/// A band of one channel, in which each tap of a window is a fixed offset from its position.
struct Band {
  int64_t rows, pitch, stagedRows;
  const int64_t *offsets;
  float *staged, *results;
};

/// The kinds of recurrent layer, with PyTorch's formulas and order of gates.
enum class Cell : uint8_t { Tanh, Relu, Gru, Lstm };
SOT_INLINE constexpr int64_t gatesOf(Cell cell) {
  return cell == Cell::Lstm ? 4 : cell == Cell::Gru ? 3 : 1;
}

/// Some units of one sequence at one step.
struct CellStep {
  /// What the input and the hidden state give each gate, and the bias of the latter.
  Matrix terms, sums, bias;
  const float *before;
  float *cell, *after;
};

inline constexpr int64_t kMaxLanes = 16;

/// The loops of a matmul, over words of 32 bits. A word holds a float32, or else two bfloat16 that
/// are neighbours along K, whose sums are float32. A float64 takes two words.
struct Products {
  /// The numbers in a word.
  int64_t terms;

  void (*multiply)(const Multiplication &work);
  /// `out(i, j)` gets the dot product of the dense rows `few[i]` and `many[j]`. If a word is a
  /// pair, `many` must hold words.
  void (*dots)(Matrix few, Source many, Matrix out, int64_t rows, int64_t columns, int64_t sizeK);
  /// Makes words of a matrix, whatever the layouts. A last pair is filled up with zero.
  void (*copy)(Source from, Matrix to, int64_t rows, int64_t sizeK);
  /// The same into a panel, whose rows are whole vectors: `from(i, k)` goes to `panel[k][i]`.
  void (*pack)(Source from, float *panel, int64_t rows, int64_t sizeK);
  /// Copies or adds dense columns of sums to a matrix.
  void (*putSums)(Matrix from, Matrix to, int64_t rows, int64_t columns, bool adds);
};

/// The inner loops of the library kernels, for one instruction set.
struct Simd {
  int64_t lanes;
  /// The number of vectors across a panel that suits `multiply` best, and the most that it takes.
  int64_t panelVectors, maxPanelVectors;

  Products floats;
  /// These have no `dots`.
  Products doubles;
  /// Null unless the processor multiplies pairs. It then takes subnormal numbers for zero.
  const Products *pairs;
  /// As `floats.dots`, if it is `many[k]` and the rows of `out` that are dense.
  void (*combine)(Matrix few, Source many, Matrix out, int64_t rows, int64_t columns,
                  int64_t sizeK);
  /// Copies or adds a matrix to another, whatever their layouts.
  void (*transfer)(Matrix from, Matrix to, int64_t rows, int64_t columns, bool adds);
  /// Raises no exception.
  bool (*isFinite)(Matrix matrix, int64_t rows, int64_t columns);
  bool (*areFiniteDoubles)(Matrix words, int64_t rows, int64_t columns);

  /// Writes the windows at `positions` to `to(channel, tap)[position]`, with zeros as padding.
  void (*packWindows)(const Images &images, Range positions, int64_t channels, Matrix to);
  /// The reverse: adds the windows into images with whole planes, which it must have to itself.
  void (*addWindows)(const Images &images, Range positions, int64_t channels, Matrix from);

  /// Lays out what the windows of the rows from `firstRow` on see.
  void (*stage)(const Images &plane, int64_t firstRow, const Band &band, float padding);
  /// These fill the results of a staged band: with a weighted sum of each window, its maximum, and
  /// the tap at which that lies. It is the first among equals, the last NaN, or -1 if all are -inf.
  void (*sumTaps)(const Images &plane, const Band &band, const float *weights);
  void (*takePeaks)(const Band &band, int64_t taps);
  void (*findPeaks)(const Band &band, int64_t taps);
  /// Adds the products of the results with each tap to `sums[tap][lanes]`.
  void (*correlateTaps)(const Band &band, int64_t taps, float *sums);

  /// Turns `scores[keys][width]` into weights. Key j is hidden from query i if `j > i + diagonal`.
  void (*weigh)(float *scores, int64_t keys, int64_t diagonal, const RunningSoftmax &state);
  /// Multiplies each row of `rows[count][width]` by `factors[width]`.
  void (*scale)(float *rows, const float *factors, int64_t width, int64_t count);

  void (*stepCells)(Cell kind, const CellStep &step, int64_t units);

  /// Winograd's three transforms. Each matrix holds 16 planes that lie `planeStride` apart.
  /// The first is as `packWindows`, with planes for taps.
  void (*packTiles)(const Images &images, Range tiles, int64_t channels, Matrix to);
  void (*transformFilters)(const float *filters, int64_t filterStride, float *to,
                           int64_t planeStride, int64_t count);
  /// Writes the upper and lower rows of the 2 by 2 results. Tells whether all are finite.
  bool (*transformSums)(const float *sums, int64_t planeStride, int64_t count, float *upper,
                        float *lower);
  /// The transposes of the last two. The first fills the planes from those in the corners, and the
  /// second makes `filters[count][9][width]` of planes that hold `[count][width]`.
  void (*spreadSeeds)(float *planes, int64_t planeStride, int64_t count);
  void (*gatherFilters)(const float *sums, int64_t planeStride, int64_t count, int64_t width,
                        float *filters);

  /// The fastest for operands of this dtype.
  const Products &productsFor(Element element) const {
    return element == Element::BFloat16 && pairs ? *pairs : floats;
  }
};

extern const Simd kBaseline, kAvx2, kAvx512;

/// Starts as the one for `hostIsa`. Tests replace it.
const Simd *&activeSimd();

} // namespace sot::graph::library
