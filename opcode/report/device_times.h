#pragma once

#include "graph/runtime/cuda/timer.h"
#include "opcode/cpython/python.h"

#include <memory>

namespace sot {

/// A function of `waits` that gives the device's nanoseconds for each launch, or None if it would
/// have to wait for them and may not. They are none for a run that was captured, or has failed.
Object deviceTimesReader(std::unique_ptr<graph::cuda::Timer> timer);

} // namespace sot
