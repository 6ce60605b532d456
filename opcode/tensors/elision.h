// NumPy puts the result of an operator into a large operand that nothing else refers to, but only
// when the interpreter itself calls it. Recordings and replays must do so too, or they would need
// more memory and time than eager code.
#pragma once

#include "opcode/cpython/python.h"

#include <optional>

namespace sot {

/// Whether it is an operator that may do so.
bool mayElide(PyObject *callable);

/// Whether it is a large NumPy array with its own memory and a single reference.
bool isLargeTemporary(PyObject *object);

/// The call of a ufunc that gives an operator's result in the memory of an operand.
struct Elision {
  PyObject *ufunc;
  ObjectList arguments; ///< Borrowed. The last one is that operand.
};

/// Nothing unless the result would have the dtype and the layout of `temporary`.
std::optional<Elision> findElision(PyObject *callable, Objects operands, PyObject *temporary);

} // namespace sot
