#include "graph/runtime/twister.h"

#include <algorithm>
#include <cmath>

namespace sot::graph {
namespace {

/// In three loops, none of which wraps around, so that they can be vectors.
void twist(std::array<uint32_t, Twister::kWords> &words) {
  constexpr size_t kLast = Twister::kWords - 1, kFar = 397, kNear = Twister::kWords - kFar;
  auto renew = [&](size_t at, size_t next, size_t far) {
    const uint32_t joined = (words[at] & 0x8000'0000U) | (words[next] & 0x7fff'ffffU);
    words[at] = words[far] ^ (joined >> 1) ^ (-(joined & 1) & 0x9908'b0dfU);
  };
#pragma omp simd safelen(16)
  for (size_t at = 0; at < kNear; ++at) renew(at, at + 1, at + kFar);
#pragma omp simd safelen(16)
  for (size_t at = kNear; at < kLast; ++at) renew(at, at + 1, at - kNear);
  renew(kLast, 0, kFar - 1);
}

uint32_t tempered(uint32_t word) {
  word ^= word >> 11;
  word ^= (word << 7) & 0x9d2c'5680U;
  word ^= (word << 15) & 0xefc6'0000U;
  return word ^ (word >> 18);
}

void generate(Twister &twister, std::span<uint32_t> out) {
  while (!out.empty()) {
    if (twister.used == Twister::kWords) {
      twist(twister.words);
      twister.used = 0;
    }
    const auto fresh = std::span(twister.words).subspan(twister.used);
    const size_t count = std::min(out.size(), fresh.size());
#pragma omp simd
    for (size_t at = 0; at < count; ++at) out[at] = tempered(fresh[at]);
    twister.used += count;
    out = out.subspan(count);
  }
}

} // namespace

void drawBernoulli(Twister &twister, double probability, std::span<bool> mask) {
  constexpr size_t kBlock = 1024;
  constexpr uint32_t kHighBits = (1U << 21) - 1;
  const auto bound = static_cast<uint64_t>(std::ceil(std::ldexp(probability, 53)));
  const auto high = static_cast<uint32_t>(bound >> 32), low = static_cast<uint32_t>(bound);
  std::array<uint32_t, 2 * kBlock> words;
  while (!mask.empty()) {
    const size_t count = std::min(mask.size(), kBlock);
    generate(twister, std::span(words).first(2 * count));
    // The low word decides a tie, as a borrow.
#pragma omp simd
    for (size_t at = 0; at < count; ++at)
      mask[at] = (words[2 * at] & kHighBits) < high + (words[2 * at + 1] < low ? 1 : 0);
    mask = mask.subspan(count);
  }
}

} // namespace sot::graph
