// The global switch: finds the hot tensor functions and loops of a program, and translates them.
//
// Every call that passes through the hook is slower and takes C stack, so the hook is armed only
// where it may pay. What arms it is the making of a tensor, which other code never pays for.
#pragma once

#include "opcode/cpython/python.h"

namespace sot {

/// `translate(function)` returns a translated function, which the caller keeps until the stop.
void startGlobalMode(PyObject *translate);
/// Puts back the hook and the watched types, and forgets all that was learnt.
void stopGlobalMode();
/// Takes the making of an instance of exactly this type as a sign of tensor work. `overhead` is
/// what a call that makes one costs however small it is, in interpreted instructions.
void watchTensorType(PyTypeObject *type, int64_t overhead);
/// Likewise for the signs of a loop over NumPy's elements: the making of a scalar of one of these
/// types, and an assignment to an item of an array.
void watchElements(PyTypeObject *array, Objects scalars, int64_t overhead);

} // namespace sot
