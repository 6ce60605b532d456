#include "opcode/cpython/operators.h"

namespace sot {

const OperatorInfo &infoOf(Operator op) {
  static const OperatorInfo table[] = {
#define SOT_OPERATOR(name, function, method, reflected, ufunc)                                     \
  {importObject("_operator", function).release(), PyUnicode_InternFromString(method),              \
   PyUnicode_InternFromString(reflected), ufunc},
#include "opcode/cpython/operators.def"
  };
  return table[static_cast<int>(op)];
}

std::optional<Operator> operatorOf(PyObject *callable) {
  for (int index = 0; index < operatorCount; ++index)
    if (const auto op = static_cast<Operator>(index); infoOf(op).function == callable) return op;
  return std::nullopt;
}

} // namespace sot
