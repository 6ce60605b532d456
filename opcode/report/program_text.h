// A segment's program as `explain`, the profiler and the log show it.
#pragma once

#include "opcode/segment/segment.h"

namespace sot {

/// Its inputs, and then one line for each step.
std::string programText(const Segment &segment);

} // namespace sot
