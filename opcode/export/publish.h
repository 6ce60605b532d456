// Shows each new program to Python, for SOT_EXPORT.
#pragma once

#include "opcode/cpython/python.h"

namespace sot {

/// From now on each recording calls `listener(snapshot, inputs)`, where `inputs` has the objects of
/// the recorded call by register. Null turns that off.
void setProgramListener(PyObject *listener);

} // namespace sot
