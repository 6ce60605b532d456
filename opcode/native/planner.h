#pragma once

#include "opcode/segment/segment.h"

namespace sot {

/// Gives a segment its regions. Never fails: what cannot be compiled stays with the framework.
void plan(Segment &segment);

} // namespace sot
