// This has a folder of its own, so that no other file includes the header before it.
#define SOT_DEFINES_NUMPY_TABLES
#include "opcode/tensors/numpy/api.h"

namespace sot {

void importNumPy() {
  check(PyArray_ImportNumPyAPI());
  check(PyUFunc_ImportUFuncAPI());
}

} // namespace sot
