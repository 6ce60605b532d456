// A segment's program as `explain`, the profiler and the log show it.
#pragma once

#include "opcode/native/region.h"

namespace sot {

/// Empty unless the segment has been planned.
inline llvm::ArrayRef<Declined> declinedIn(const Segment &segment) {
  return segment.plan ? llvm::ArrayRef(segment.plan->declined) : llvm::ArrayRef<Declined>();
}

/// Its inputs, and then one line for each step.
std::string programText(const Segment &segment);

} // namespace sot
