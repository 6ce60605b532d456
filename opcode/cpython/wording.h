// Errors that the simulator raises in CPython's place, in the words of this version.
#pragma once

#include "opcode/cpython/python.h"

namespace sot {

/// Raises the TypeError for a result of the wrong type from `__iter__`, `__bool__`, `__str__`,
/// `__repr__` or `__format__`.
[[noreturn]] void rejectResult(PyObject *self, PyObject *methodName, PyObject *result);

} // namespace sot
