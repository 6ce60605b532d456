// The engine's side of SOT_VERIFY. `sot/_verify` runs a region's code and its steps on copies
// of its inputs, and compares them. It calls back with a `trial`: a capsule that stands for one
// region in one replay.
#pragma once

#include "opcode/native/region.h"

namespace sot {

/// Changes no register and no tensor. False if an exception is pending, such as the warning itself.
bool verifyRegion(const Segment &segment, Region &region, const Registers &registers);

/// Runs the region's code on `inputs`, a dict by register. Unless `end` is 0, it compiles and runs
/// only the steps before that one. `sot/_core.pyi` documents the result.
Object runTrial(PyObject *trial, size_t end, PyObject *inputs);

/// The address, dtype, sizes and strides of a tensor.
Object tensorMemory(PyObject *tensor);

} // namespace sot
