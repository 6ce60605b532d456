// Guards in words.
#pragma once

#include "opcode/segment/segment.h"

namespace sot {

/// Says what a guard that has just failed finds changed, as in `x.shape[0]: 32 -> 48`.
std::string explainFailure(const Segment &segment, const Guard &guard, const EntryState &state,
                           const Registers &registers);

/// One line for each guard.
std::string describeGuards(const Segment &segment);

/// The register of each tensor that a segment reads, with the path to it, as in `self.weight`.
std::vector<std::pair<uint32_t, std::string>> nameInputs(const Segment &segment);

} // namespace sot
