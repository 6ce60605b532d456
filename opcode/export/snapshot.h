// A segment as plain Python data, which `sot/_program/records.py` reads and documents.
#pragma once

#include "opcode/segment/segment.h"

namespace sot {

/// It refers to the segment's constants, but not to the segment, and holds no input.
Object snapshotOf(const Segment &segment);

} // namespace sot
