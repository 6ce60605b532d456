// Finds the segment whose guards hold, and runs it.
#pragma once

#include "opcode/segment/cache.h"

namespace sot {

struct Replay {
  Segment *segment = nullptr; ///< Null if none applied.
  Entry::Use use;             ///< The deopt points into the segment.
  DeoptState deopt;
};

/// With `native`, a segment gets its machine code when it is first replayed.
void replay(Entry &entry, const EntryState &state, bool native, Replay &outcome);

void makeRoom(Registers &registers, const Segment &segment);

enum class StepStatus : uint8_t { Done, Raised, Unexpected };
/// Calls a step and checks its result. If it raised, the exception is pending.
StepStatus runStep(const Step &step, Registers &registers);

} // namespace sot
