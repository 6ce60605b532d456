#pragma once

#include "opcode/segment/cache.h"

namespace sot {

/// Says what the nearest segment of an entry finds changed, as in `x.shape[0]: 32 -> 48`.
std::string explainMiss(Entry &entry, const EntryState &state);

/// One line for each guard.
std::string describeGuards(const Entry &entry, const Segment &segment);

/// The register of each tensor that a segment reads, with the path to it, as in `self.weight`.
std::vector<std::pair<uint32_t, std::string>> nameInputs(const Entry &entry,
                                                         const Segment &segment);

} // namespace sot
