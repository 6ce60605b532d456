#pragma once

#include "opcode/segment/segment.h"

namespace sot {

/// Gives a segment its regions. Never fails: what cannot be compiled stays with the framework.
void plan(Segment &segment);
/// Leaves all its steps to the framework, for one reason.
void planNothing(Segment &segment, const std::string &reason);

/// For a region that has just been refused, and names its `failedLaunch`. If that keeps happening,
/// asks for a new plan, which leaves the steps that are to blame to the framework.
void noteFailure(Segment &segment, const Region &region);
/// For one that has been refused before any launch. If it matters, and sizes keep coming that it
/// was not compiled for, adds to the segment's `sizeLimits`.
void noteMisfit(Segment &segment, Region &region, llvm::ArrayRef<int64_t> symbols);

} // namespace sot
