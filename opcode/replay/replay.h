// Finds the segment whose guards hold, and runs it.
#pragma once

#include "opcode/native/race.h"
#include "opcode/replay/cache.h"

namespace sot {

struct Replay {
  Segment *segment = nullptr; ///< Null if none applied.
  Entry::Use use;             ///< `deopt` points into the segment.
  DeoptState deopt;
  int64_t gain = 0; ///< For an `Account`.
  /// A caller that sets this must finish `lap`, and have CPython make the call unless that is ours.
  bool mayRace = false;
  Race::Lap lap;
  /// If this is set, nothing runs but the guards, and it gets what they have read.
  Registers *onlyBinds = nullptr;
};

/// With `native`, a segment gets its machine code when it is first replayed.
void replay(Entry &entry, const EntryState &state, bool native, Replay &outcome);

/// Gives a segment its machine code, unless that must wait or would not pay.
void compile(Segment &segment);

struct ExitTaken {
  int exit = restart;
  Exit::Kind kind = Exit::Cut;
  Object exception;
  const Instruction *handler = nullptr;
  bool isConflict = false;

  /// Whether another segment may be tried, as if a guard had failed.
  bool didNothing() const { return exit == restart && kind == Exit::Cut; }
};

/// Runs a segment whose guards hold, and performs the stores up to the exit that it returns.
/// `switches` is what `threadSwitches` gave before the guards ran. With `compiles`, it does that
/// once it has performed the stores that come before all steps.
ExitTaken runSegment(Segment &segment, Registers &registers, uint64_t switches, Feedback &feedback,
                     bool compiles);
/// For a segment without stores, whose registers others cannot change. With `needsOnlyNodes`, the
/// results have their history but may lack their values.
ExitTaken runUnshared(Segment &segment, Registers &registers, Feedback &feedback,
                      bool needsOnlyNodes);

} // namespace sot
