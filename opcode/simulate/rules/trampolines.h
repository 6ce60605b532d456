// C code such as `map` calls what it is given behind the simulator's back. Trampolines lead
// such calls through the simulator while a recording is on, and change nothing otherwise.
#pragma once

#include "opcode/cpython/python.h"

namespace sot {

enum class Callback : uint8_t {
  Call,      ///< Calls the target.
  Predicate, ///< Gives the truth of the target's result, or of the argument if the target is None.
  Iterate,   ///< Gives an iterator over the argument; there is no target.
};

Object makeTrampoline(Callback kind, PyObject *target);

} // namespace sot
