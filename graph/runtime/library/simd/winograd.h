#pragma once

#include "graph/runtime/library/simd/vectors.h"

namespace sot::graph::library {
namespace {

inline void transformTiles(float *tiles, int64_t planeStride, int64_t count) {
  auto mix = [](Vector &a, Vector &b, Vector &c, Vector &d) {
    const Vector sum = b + c, difference = c - b;
    a -= c;
    d = b - d;
    b = sum;
    c = difference;
  };
  for (float *at = tiles; at < tiles + count; at += kLanes) {
    Vector tile[16];
    SOT_UNROLL for (int i = 0; i < 4; ++i) {
      SOT_UNROLL for (int j = 0; j < 4; ++j) tile[4 * j + i] = load(at + (4 * j + i) * planeStride);
      mix(tile[i], tile[4 + i], tile[8 + i], tile[12 + i]);
    }
    SOT_UNROLL for (int i = 0; i < 16; i += 4) {
      mix(tile[i], tile[i + 1], tile[i + 2], tile[i + 3]);
      SOT_UNROLL for (int j = i; j < i + 4; ++j) store(at + j * planeStride, tile[j]);
    }
  }
}

/// Leaves out the transform's factors of one half, which `transformSums` makes up for.
template <typename Row> SOT_INLINE void transformFilterVector(Row row, float *to, int64_t stride) {
  Vector a[4], b[4], c[4];
  loadColumns(row, a);
  loadColumns([&](int i) { return row(i) + 3; }, b);
  loadColumns([&](int i) { return row(i) + 5; }, c);
  auto spread = [&](Vector left, Vector middle, Vector right) __attribute__((always_inline)) {
    const Vector ends = left + right;
    store(to, left);
    store(to + stride, ends + middle);
    store(to + 2 * stride, ends - middle);
    store(to + 3 * stride, right);
    to += 4 * stride;
  };
  const Vector ends[] = {a[0] + c[1], a[1] + c[2], a[2] + c[3]};
  spread(a[0], a[1], a[2]);
  spread(ends[0] + b[0], ends[1] + b[1], ends[2] + b[2]);
  spread(ends[0] - b[0], ends[1] - b[1], ends[2] - b[2]);
  spread(c[1], c[2], c[3]);
}

inline void transformFilters(const float *filters, float *to, int64_t planeStride, int64_t count) {
  for (; count >= kLanes; count -= kLanes, filters += 9 * kLanes, to += kLanes)
    transformFilterVector([&](int i) { return filters + 9 * i; }, to, planeStride);
  if (count > 0)
    transformFilterVector([&](int i) { return filters + 9 * least(i, count - 1); }, to,
                          planeStride);
}

inline bool transformSums(const float *sums, int64_t planeStride, int64_t count, float *upper,
                          float *lower) {
  auto mix = [](Vector a, Vector b, Vector c, Vector d, Vector &first, Vector &second) {
    first = (b + c) * 0.5F + a;
    second = (b - c) * 0.5F - d;
  };
  // Multiplying by zero gives NaN for all that is not finite.
  Vector probe{};
  auto interleave = [&](float *to, Vector even, Vector odd) {
    probe += (even + odd) * 0.0F;
    store(to, shuffle<[](int i) { return i / 2 + i % 2 * kLanes; }>(even, odd));
    store(to + kLanes, shuffle<[](int i) { return (kLanes + i) / 2 + i % 2 * kLanes; }>(even, odd));
  };
  for (int64_t first = 0; first < count; first += kLanes) {
    auto plane = [&](int number) { return load(sums + number * planeStride + first); };
    Vector top[4], bottom[4], even, odd;
    SOT_UNROLL for (int i = 0; i < 4; ++i) {
      mix(plane(i), plane(4 + i), plane(8 + i), plane(12 + i), top[i], bottom[i]);
    }
    mix(top[0], top[1], top[2], top[3], even, odd);
    interleave(upper + 2 * first, even, odd);
    mix(bottom[0], bottom[1], bottom[2], bottom[3], even, odd);
    interleave(lower + 2 * first, even, odd);
  }
  return sumOfLanes(probe) == 0;
}

} // namespace
} // namespace sot::graph::library
