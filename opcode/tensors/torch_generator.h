#pragma once

#include <cstdint>

namespace sot {

/// Fills `count` bools as PyTorch's `bernoulli_` does, and advances `state`, which is the address
/// of what a CPU generator's `get_state` gives.
void drawTorchMask(uintptr_t state, double probability, uintptr_t mask, uint64_t count);

} // namespace sot
