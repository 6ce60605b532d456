#include "opcode/tensors/torch_generator.h"

#include "graph/runtime/twister.h"

#include <algorithm>
#include <bit>

namespace sot {

namespace {

/// What follows this holds normal draws that were left over.
struct TorchGeneratorState {
  uint64_t seed;
  /// One more than the unused words.
  int32_t left;
  int32_t isSeeded;
  uint64_t next;
  std::array<uint64_t, graph::Twister::kWords> words;
};

} // namespace

void drawTorchMask(uintptr_t state, double probability, uintptr_t mask, uint64_t count) {
  constexpr size_t words = graph::Twister::kWords;
  auto &stored = *std::bit_cast<TorchGeneratorState *>(state);
  graph::Twister twister{.words = {}, .used = words + 1 - stored.left};
  std::ranges::copy(stored.words, twister.words.begin());
  graph::drawBernoulli(twister, probability, {std::bit_cast<bool *>(mask), count});
  std::ranges::copy(twister.words, stored.words.begin());
  stored.next = twister.used;
  stored.left = static_cast<int32_t>(words + 1 - twister.used);
}

} // namespace sot
