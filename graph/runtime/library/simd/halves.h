#pragma once

#include "graph/runtime/library/simd/vectors.h"

namespace sot::graph::library {
namespace {

using Halves [[gnu::vector_size(kHalfBytes * kLanes)]] = uint16_t;
using Bits [[gnu::vector_size(sizeof(Vector))]] = uint32_t;

/// The lanes from `count` on get zero.
SOT_INLINE Halves loadHalves(const std::byte *from, int64_t count, int64_t step = 1) {
  Halves value{};
  if (step == 1 && count >= kLanes) {
    std::memcpy(&value, from, sizeof(value));
    return value;
  }
#ifdef __AVX512F__
  if (step == 1)
    return Halves(_mm256_maskz_loadu_epi16(static_cast<__mmask16>((1U << count) - 1), from));
#endif
  for (int64_t lane = 0; lane < least(count, kLanes); ++lane)
    value[lane] = reinterpret_cast<const uint16_t *>(from)[lane * step];
  return value;
}

SOT_INLINE Vector widen(Halves value, Element element) {
#if defined(__AVX512F__)
  // Without a mask, GCC 12 warns of these functions' own uninitialised variable.
  if (element == Element::Float16) return _mm512_maskz_cvtph_ps(0xffff, __m256i(value));
  return Vector(Bits(_mm512_maskz_cvtepu16_epi32(0xffff, __m256i(value))) << 16);
#elif defined(__AVX2__)
  if (element == Element::Float16) return _mm256_cvtph_ps(__m128i(value));
  return Vector(Bits(_mm256_cvtepu16_epi32(__m128i(value))) << 16);
#elif defined(SOT_NEON)
  if (element == Element::Float16) return vcvt_f32_f16(vreinterpret_f16_u16(value));
  return Vector(vshll_n_u16(value, 16));
#else
  const Bits high = __builtin_convertvector(value, Bits) << 16;
  if (element == Element::BFloat16) return Vector(high);
  constexpr int32_t kLeastNormal = 0x400, kInfinity = 0x7c00, kRebias = 112 << 23;
  const Ints size = Ints(high >> 16) & 0x7fff;
  const Ints subnormal = Ints(__builtin_convertvector(size, Vector) * 0x1p-24F);
  // Twice the difference of the biases takes the greatest exponent to the greatest.
  const Ints normal = (size << 13) + kRebias + ((size >= kInfinity) & kRebias);
  return Vector(Bits(size < kLeastNormal ? subnormal : normal) | (high & 0x8000'0000));
#endif
}

/// As `loadHalves` and `widen`, for int8.
SOT_INLINE Vector widenBytes(const std::byte *from, int64_t count, int64_t step = 1) {
  using Bytes [[gnu::vector_size(kLanes)]] = int8_t;
  Bytes value{};
  if (step == 1 && count >= kLanes) {
    // GCC would convert each lane by itself.
#if defined(__AVX512F__)
    const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i *>(from));
    return __builtin_convertvector(Ints(_mm512_maskz_cvtepi8_epi32(0xffff, bytes)), Vector);
#elif defined(__AVX2__)
    const __m128i bytes = _mm_loadl_epi64(reinterpret_cast<const __m128i *>(from));
    return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(bytes));
#else
    std::memcpy(&value, from, sizeof(value));
#endif
  } else {
    for (int64_t lane = 0; lane < least(count, kLanes); ++lane)
      value[lane] = static_cast<int8_t>(from[lane * step]);
  }
  return __builtin_convertvector(__builtin_convertvector(value, Ints), Vector);
}

SOT_INLINE Vector loadNarrow(const std::byte *from, Element element, int64_t count,
                             int64_t step = 1) {
  return element == Element::Int8 ? widenBytes(from, count, step)
                                  : widen(loadHalves(from, count, step), element);
}

/// Adds the products of two words, each of which holds `Terms` numbers, to a float.
template <int Terms> SOT_INLINE Vector multiplyAdd(Vector a, Vector b, Vector sum) {
  if constexpr (Terms == 1) {
    return sum + a * b;
  } else {
#ifdef __AVX512F__
    return _mm512_dpbf16_ps(sum, __m512bh(a), __m512bh(b));
#else
    // For tests: widening the operands first is faster.
    sum += Vector(Bits(a) & 0xffff'0000) * Vector(Bits(b) & 0xffff'0000);
    return sum + Vector(Bits(a) << 16) * Vector(Bits(b) << 16);
#endif
  }
}

/// As `splat`, but safe for words that are no floats.
SOT_INLINE Vector splatWord(const float *from) {
#ifdef SOT_NEON
  // Only a float's lane goes into FMA as it is.
  return vdupq_n_f32(*from);
#else
  uint32_t word = 0;
  std::memcpy(&word, from, sizeof(word));
  return Vector(word + Bits{});
#endif
}

} // namespace
} // namespace sot::graph::library
