#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace sot::graph {

/// The state of MT19937. `std::mt19937` hides its own, and gives only one word at a time.
struct Twister {
  static constexpr size_t kWords = 624;
  std::array<uint32_t, kWords> words;
  size_t used;
};

/// Each element takes two words, the high one first. It is true if their low 53 bits, read as a
/// fraction, are under `probability`.
void drawBernoulli(Twister &twister, double probability, std::span<bool> mask);

} // namespace sot::graph
