// Looks into `functools.lru_cache`, which offers no way to ask without calling the function.
#pragma once

#include "opcode/cpython/python.h"

namespace sot {

/// What a call of `wrapper` would give from its cache; null if it would call the function.
Object cachedResult(PyObject *wrapper, Arguments arguments);

} // namespace sot
