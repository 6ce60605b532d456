#pragma once

#include "graph/runtime/library/exp_constants.h"
#include "graph/runtime/library/simd/vectors.h"

#include <iterator>
#include <numbers>

namespace sot::graph::library {
namespace {

/// For arguments up to zero. Results below the normal range become zero.
SOT_INLINE Vector expOfNegative(Vector x) {
  constexpr float kLowest = -87.3F, kShifter = 0x1.8p23F + kExp32.bias;
  const Vector shifted = x * static_cast<float>(std::numbers::log2e) + kShifter;
  const Vector n = shifted - kShifter;
  const Vector rest =
      x - n * static_cast<float>(kExp32.ln2High) - n * static_cast<float>(kExp32.ln2Low);
  Vector sum = splat(static_cast<float>(kExpSeries32[0]));
  SOT_UNROLL for (size_t power = 1; power < std::size(kExpSeries32); ++power) {
    sum = sum * rest + static_cast<float>(kExpSeries32[power]);
  }
  return x < kLowest ? Vector{} : sum * Vector(Ints(shifted) << kExp32.mantissaBits);
}

SOT_INLINE Vector higher(Vector a, Vector b) { return a > b ? a : b; }

SOT_INLINE void scaleColumn(float *column, Vector factor, int64_t width, int64_t count) {
  for (; count > 0; --count, column += width) store(column, load(column) * factor);
}

inline void scale(float *rows, const float *factors, int64_t width, int64_t count) {
  for (int64_t lane = 0; lane < width; lane += kLanes)
    scaleColumn(rows + lane, load(factors + lane), width, count);
}

inline void weigh(float *scores, int64_t keys, int64_t diagonal, const RunningSoftmax &state) {
  const int64_t width = state.width;
  const Vector hidden = splat(-__builtin_inff());
  for (int64_t lane = 0; lane < width; lane += kLanes) {
    float *column = scores + lane;
    for (int64_t key = greatest(0, lane + diagonal + 1); key < keys; ++key) {
      const Mask visible({least(key - diagonal - lane, kLanes), kLanes});
      store(column + key * width, visible.select(load(column + key * width), hidden));
    }
    // A NaN does not count as a peak, but its weight is NaN.
    const Vector before = load(state.peaks + lane);
    Vector peak = before, other = before;
    for (int64_t key = 0; key < keys; key += 2) {
      peak = higher(load(column + key * width), peak);
      other = higher(load(column + least(key + 1, keys - 1) * width), other);
    }
    peak = higher(peak, other);
    store(state.peaks + lane, peak);

    const Vector shift = peak == hidden ? Vector{} : peak, decay = expOfNegative(before - shift);
    Vector total{};
    for (int64_t key = 0; key < keys; ++key) {
      const Vector weight = expOfNegative(load(column + key * width) - shift);
      store(column + key * width, weight);
      total += weight;
    }
    store(state.totals + lane, load(state.totals + lane) * decay + total);
    scaleColumn(state.sums + lane, decay, width, state.features);
  }
}

} // namespace
} // namespace sot::graph::library
