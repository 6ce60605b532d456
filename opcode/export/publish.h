// Shows each new program to Python, for SOT_EXPORT.
#pragma once

#include "opcode/record/heap.h"

namespace sot {

/// From now on `publish` calls `listener(snapshot, inputs)`, where `inputs` has the objects of the
/// recorded call by register. Null turns that off.
void setProgramListener(PyObject *listener);

/// To be called while the recording that made the segment is still there.
void publish(const Segment &segment, const Heap &heap, const Scalars &scalars);

} // namespace sot
