#pragma once

// The headers of this folder are compiled once for each instruction set. The file that includes
// them defines SOT_LANES and SOT_REGISTERS first.

#include "graph/runtime/library/simd.h"

#include <cstring>
#include <utility>

#ifdef __AVX2__
#include <immintrin.h>
#elif defined(__aarch64__) && SOT_LANES == 4
#define SOT_NEON
#include <arm_neon.h>
#endif

#define SOT_UNROLL _Pragma("GCC unroll 16")

namespace sot::graph::library {
namespace {

constexpr int kLanes = SOT_LANES, kRegisters = SOT_REGISTERS;
constexpr int64_t kLineFloats = 16;

#ifdef __AVX512F__
constexpr bool kMasksAreFree = true;
#else
/// Some processors take ten cycles for AVX2's masked load.
constexpr bool kMasksAreFree = false;
#endif

template <int Lanes> struct VectorOf {
  using Floats [[gnu::vector_size(4 * Lanes)]] = float;
  using Ints [[gnu::vector_size(4 * Lanes)]] = int32_t;
};
using Vector = VectorOf<kLanes>::Floats;
using Ints = VectorOf<kLanes>::Ints;

template <typename Type = Vector> SOT_INLINE Type load(const float *from) {
  Type value;
  std::memcpy(&value, from, sizeof(value));
  return value;
}

SOT_INLINE void store(float *to, Vector value) { std::memcpy(to, &value, sizeof(value)); }

/// Subtracting zero, unlike adding it, changes no value and compiles to nothing.
SOT_INLINE Vector splat(float value) { return value - Vector{}; }

/// Lane i of the result is lane `Pick(i)` of `a` and `b` side by side.
template <auto Pick> SOT_INLINE Vector shuffle(Vector a, Vector b) {
  return [&]<int... Lane>(std::integer_sequence<int, Lane...>) {
    return __builtin_shufflevector(a, b, Pick(Lane)...);
  }(std::make_integer_sequence<int, kLanes>());
}

SOT_INLINE Vector evenLanes(Vector a, Vector b) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  // GCC would take two full permutations, which are slow on AMD's processors.
  return Vector(_mm256_permute4x64_pd(__m256d(_mm256_shuffle_ps(a, b, 0b10001000)), 0b11011000));
#else
  return shuffle<[](int i) { return 2 * i; }>(a, b);
#endif
}

SOT_INLINE Vector oddLanes(Vector a, Vector b) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  return Vector(_mm256_permute4x64_pd(__m256d(_mm256_shuffle_ps(a, b, 0b11011101)), 0b11011000));
#else
  return shuffle<[](int i) { return 2 * i + 1; }>(a, b);
#endif
}

SOT_INLINE Ints laneNumbers() {
  return []<int... Lane>(std::integer_sequence<int, Lane...>) {
    return Ints{Lane...};
  }(std::make_integer_sequence<int, kLanes>());
}

template <int Lanes = kLanes> SOT_INLINE float sumOfLanes(typename VectorOf<Lanes>::Floats value) {
  if constexpr (Lanes == 4) {
    value += __builtin_shufflevector(value, value, 2, 3, 0, 1);
    return value[0] + value[1];
  } else {
    return [&]<int... Lane>(std::integer_sequence<int, Lane...>) {
      return sumOfLanes<Lanes / 2>(__builtin_shufflevector(value, value, Lane...) +
                                   __builtin_shufflevector(value, value, (Lane + Lanes / 2)...));
    }(std::make_integer_sequence<int, Lanes / 2>());
  }
}

/// The lanes whose numbers lie in a range. No memory is touched for the others.
class Mask {
public:
  Mask() = default;
  SOT_INLINE explicit Mask(Range range)
      : chosen_((laneNumbers() >= static_cast<int32_t>(range.begin)) &
                (laneNumbers() < static_cast<int32_t>(range.end))) {}

  SOT_INLINE Vector select(Vector inside, Vector outside) const {
    if (kMasksAreFree) return chosen_ != 0 ? inside : outside;
    return Vector((Ints(inside) & chosen_) | (Ints(outside) & ~chosen_));
  }

  /// The other lanes get zero.
  SOT_INLINE Vector load(const float *from) const {
#if defined(__AVX512F__)
    return _mm512_maskz_loadu_ps(_mm512_movepi32_mask(__m512i(chosen_)), from);
#elif defined(__AVX2__)
    return _mm256_maskload_ps(from, __m256i(chosen_));
#else
    return gather(from, 1);
#endif
  }

  SOT_INLINE void store(float *to, Vector value) const {
#if defined(__AVX512F__)
    _mm512_mask_storeu_ps(to, _mm512_movepi32_mask(__m512i(chosen_)), value);
#else
    SOT_UNROLL for (int lane = 0; lane < kLanes; ++lane) {
      if (chosen_[lane] != 0) to[lane] = value[lane];
    }
#endif
  }

  SOT_INLINE Vector gather(const float *from, int64_t step) const {
    Vector value{};
    SOT_UNROLL for (int lane = 0; lane < kLanes; ++lane) {
      if (chosen_[lane] != 0) value[lane] = from[lane * step];
    }
    return value;
  }

private:
  Ints chosen_;
};

SOT_INLINE Vector loadFirst(const float *from, int64_t count) {
  return count >= kLanes ? load(from) : Mask({0, count}).load(from);
}

SOT_INLINE void storeFirst(float *to, Vector value, int64_t count) {
  if (count >= kLanes) return store(to, value);
#ifdef __AVX512F__
  _mm512_mask_storeu_ps(to, static_cast<__mmask16>((1U << count) - 1), value);
#else
  // AVX2's masked store takes dozens of cycles on AMD's processors.
  alignas(Vector) float lanes[kLanes];
  store(lanes, value);
  int64_t done = 0;
  SOT_UNROLL for (int piece = kLanes / 2; piece > 0; piece /= 2) {
    if ((count & piece) == 0) continue;
    std::memcpy(to + done, lanes + done, piece * sizeof(float));
    done += piece;
  }
#endif
}

/// Four floats from each of `Lanes / 4` rows, side by side.
template <int Lanes, typename Row> SOT_INLINE auto loadQuads(Row row, int first) {
  if constexpr (Lanes == 4) {
    return load<VectorOf<4>::Floats>(row(first));
  } else {
    const auto low = loadQuads<Lanes / 2>(row, first);
    const auto high = loadQuads<Lanes / 2>(row, first + Lanes / 2);
#ifdef __AVX2__
    if constexpr (Lanes == 8) return _mm256_set_m128(high, low);
#endif
#ifdef __AVX512F__
    if constexpr (Lanes == 16) return _mm512_insertf32x8(_mm512_castps256_ps512(low), high, 1);
#endif
#ifndef __AVX2__
    return [&]<int... Lane>(std::integer_sequence<int, Lane...>) {
      return __builtin_shufflevector(low, high, Lane...);
    }(std::make_integer_sequence<int, Lanes>());
#endif
  }
}

/// Lane i of `columns[j]` gets `row(i)[j]`. The loads do the moves between groups of four lanes,
/// which leaves only cheap shuffles.
template <typename Row> SOT_INLINE void loadColumns(Row row, Vector (&columns)[4]) {
  constexpr auto kZipLow = [](int i) { return i / 4 * 4 + i % 4 / 2 + i % 2 * kLanes; };
  constexpr auto kZipHigh = [](int i) { return i / 4 * 4 + 2 + i % 4 / 2 + i % 2 * kLanes; };
  constexpr auto kLowPairs = [](int i) { return i / 4 * 4 + i % 2 + i % 4 / 2 * kLanes; };
  constexpr auto kHighPairs = [](int i) { return i / 4 * 4 + 2 + i % 2 + i % 4 / 2 * kLanes; };
  Vector rows[4];
  SOT_UNROLL for (int i = 0; i < 4; ++i) rows[i] = loadQuads<kLanes>(row, i);
  const Vector a = shuffle<kZipLow>(rows[0], rows[1]), b = shuffle<kZipLow>(rows[2], rows[3]);
  const Vector c = shuffle<kZipHigh>(rows[0], rows[1]), d = shuffle<kZipHigh>(rows[2], rows[3]);
  columns[0] = shuffle<kLowPairs>(a, b);
  columns[1] = shuffle<kHighPairs>(a, b);
  columns[2] = shuffle<kLowPairs>(c, d);
  columns[3] = shuffle<kHighPairs>(c, d);
}

} // namespace
} // namespace sot::graph::library
