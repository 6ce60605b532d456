// Estimates of what machine code gains, in nanoseconds. They come from counts, so that runs repeat.
#pragma once

#include "opcode/native/region.h"

namespace sot {

/// Whether a large region saves too few calls and passes over memory to be sure of beating the
/// framework's own tuned kernels.
bool isBetterLeftToFramework(const Region &region, const Segment &segment);

/// What one autograd node for the steps saves in both passes, before the price of its ends. They
/// have this many `multiplications` in large matmuls.
double grossGainOfNode(llvm::ArrayRef<Step> steps, const Segment &segment, double multiplications);
/// What the inputs and outputs of a node cost, and the `copies` that it makes of inputs.
double priceOfNodeEnds(const Region &region, size_t copies);
/// Whether the arithmetic of a differentiable region, with all that it computes twice, takes less
/// than the framework's and its `gain`.
bool keepsUpWithFramework(const Region &region, const Segment &segment, double gain);

/// The elements in the arguments and results of the steps that compute with a gradient.
double elementsDifferentiated(llvm::ArrayRef<Step> steps, const Segment &segment);

/// Sets the savings of a plan and of its regions, and schedules the races that check them.
void estimateSavings(Plan &plan, const Segment &segment);

} // namespace sot
