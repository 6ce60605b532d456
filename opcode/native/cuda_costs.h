// The cost model's prices on a CUDA device, in nanoseconds: the host's calls and launches, and the
// device's passes over memory.
#pragma once

#include "opcode/native/region.h"

namespace sot {

/// What the framework's kernels for the steps cost. In a backward pass they cost twice that again.
double priceOfCudaSteps(llvm::ArrayRef<Step> steps, const Segment &segment);
/// What one run of the code costs, with the making of its outputs.
double priceOfCudaCode(const graph::Executable &code, size_t outputs, const Segment &segment);

} // namespace sot
