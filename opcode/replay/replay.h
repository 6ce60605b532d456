// Finds the segment whose guards hold, and runs it.
#pragma once

#include "opcode/replay/cache.h"

namespace sot {

struct Replay {
  Segment *segment = nullptr; ///< Null if none applied.
  Entry::Use use;             ///< `deopt` points into the segment.
  DeoptState deopt;
};

/// With `native`, a segment gets its machine code when it is first replayed.
void replay(Entry &entry, const EntryState &state, bool native, Replay &outcome);

/// Gives a segment its machine code, unless that must wait or would not pay.
void compile(Segment &segment);

} // namespace sot
