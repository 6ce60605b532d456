// One run of the program of a segment whose guards hold.
#pragma once

#include "opcode/record/feedback.h"
#include "opcode/segment/segment.h"

namespace sot {

struct ExitTaken {
  int exit = restart;
  Exit::Kind kind = Exit::Cut;
  Object exception;
  const Instruction *handler = nullptr;
  bool isConflict = false;

  /// Whether another segment may be tried, as if a guard had failed.
  bool didNothing() const { return exit == restart && kind == Exit::Cut; }
};

/// Performs the stores up to the exit that it returns. `switches` is what `threadSwitches` gave
/// before the guards ran.
ExitTaken runSegment(Segment &segment, Registers &registers, uint64_t switches, Feedback &feedback);

} // namespace sot
