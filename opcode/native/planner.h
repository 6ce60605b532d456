#pragma once

#include "opcode/segment/segment.h"

namespace sot {

/// Gives a segment its regions. Never fails: what cannot be compiled stays with the framework.
void plan(Segment &segment);

/// For a region that has just been refused, and names its `failedLaunch`. If that keeps happening,
/// asks for a new plan, which leaves the steps that are to blame to the framework.
void noteFailure(Segment &segment, const Region &region);

} // namespace sot
