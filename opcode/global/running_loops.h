// Finds the loops in which CPython makes many tensors, and has them translated while they run.
//
// Samples credit the loops on the stack with the tensors made. A loop that has enough is watched
// for an iteration or two, which tell what one costs and how many are left.
#pragma once

#include <cstdint>

namespace sot::global {

/// The overhead between two samples. A prime, so that they fall on all parts of a loop.
constexpr int64_t overheadPerSample = 1511;

/// Credits the innermost running loops of this thread. Runs no Python code.
void sampleLoops() noexcept;
/// Whether the iterations of a loop are being measured.
bool isWatchingLoop() noexcept;
/// Looks at the loop that a repeating function is called from, before either is translated.
void lookAtCallingLoop() noexcept;

} // namespace sot::global
