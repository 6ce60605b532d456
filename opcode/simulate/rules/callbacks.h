// C code such as `map` calls what it is given behind the simulator's back. These stand-ins lead
// such calls through the simulator while a recording is on, and change nothing otherwise.
#pragma once

#include "opcode/cpython/python.h"

namespace sot {

enum class Callback : uint8_t {
  Call,      ///< Calls the target.
  Predicate, ///< Gives the truth of the target's result, or of the argument if the target is None.
  Iterate,   ///< Gives an iterator over the argument; there is no target.
};

Object wrapCallback(Callback kind, PyObject *target);
/// What a stand-in stands for; null for any other object.
PyObject *unwrapCallback(PyObject *object);

} // namespace sot
