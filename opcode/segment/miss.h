#pragma once

#include "opcode/segment/cache.h"

namespace sot {

/// Says what the nearest segment of an entry finds changed, as in `x.shape[0]: 32 -> 48`.
std::string explainMiss(const Entry &entry, const EntryState &state);

} // namespace sot
