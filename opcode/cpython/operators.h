// Facts about Python's operators.
#pragma once

#include "opcode/cpython/instruction.h"

#include <optional>

namespace sot {

struct OperatorInfo {
  PyObject *function;  ///< As in the `operator` module.
  PyObject *method;    ///< `__add__`
  PyObject *reflected; ///< `__radd__`
  const char *ufunc;   ///< `add`, or null.
};

const OperatorInfo &infoOf(Operator op);
/// Nothing unless `callable` is the function of an operator.
std::optional<Operator> operatorOf(PyObject *callable);
constexpr int operatorCount = static_cast<int>(Operator::DelItem) + 1;

constexpr bool isInPlace(Operator op) { return op >= Operator::InPlaceAdd && op < Operator::Less; }
constexpr bool isComparison(Operator op) { return op >= Operator::Less && op < Operator::Negate; }
constexpr bool isUnary(Operator op) { return op >= Operator::Negate && op < Operator::GetItem; }

/// `+` for `+=`, and any other operator itself.
constexpr Operator plainForm(Operator op) {
  return isInPlace(op)
             ? static_cast<Operator>(static_cast<int>(op) - static_cast<int>(Operator::InPlaceAdd))
             : op;
}

} // namespace sot
