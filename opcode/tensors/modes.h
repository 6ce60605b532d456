// Calls that read a framework's settings for the guards. They are cheap and run no Python.
#pragma once

#include "opcode/cpython/python.h"

namespace sot {

/// Takes a list of `(reason, function, *arguments)`. Gives a function that makes those calls in
/// order, and returns the reason of the first whose result is true, or None.
Object firstReason(PyObject *checks);

/// Gives a function that tells whether `predicate` holds for any member of a set. It looks at the
/// members only when the set has changed.
Object anyMember(PyObject *set, PyObject *predicate);

} // namespace sot
