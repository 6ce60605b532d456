// Python ints, floats and strings that change from call to call.
//
// The simulator knows values by their address. A changing scalar is therefore replaced by a
// *symbolic scalar*: an equal object that nothing else shares. Every other scalar is a constant.
#pragma once

#include "opcode/record/trace.h"

namespace sot {

/// No symbolic int needs more bits than this, so evaluating one cannot overflow.
constexpr int widestInteger = 62;

class Scalars {
public:
  explicit Scalars(Trace &trace) : trace(trace) {}

  /// Whether `value` is of a type, and within the range, that can be symbolic.
  static bool canBeSymbolic(PyObject *value);

  /// Makes a symbolic scalar of a value that replay will find, and says how it is to be bound.
  Object bind(PyObject *value, Phase phase, ValueCheck &expected);
  /// An int with the given expression: symbolic, unless that is constant.
  Object symbolicInt(const graph::Dim &size, int bits = symbolBits);

  /// Null for anything but a symbolic scalar that has not been specialised.
  const Operand *find(PyObject *value) const;
  /// The object that a symbolic scalar was made from, or else `value` itself.
  PyObject *concrete(PyObject *value) const;
  void forEachOriginal(llvm::function_ref<void(const Operand &, PyObject *)> visit) const {
    for (const auto &[address, symbolic] : symbolics) visit(symbolic.operand, symbolic.original);
  }
  /// The expression of an int or bool that fits a symbol.
  std::optional<graph::Dim> sizeOf(PyObject *value) const;
  /// Makes a symbolic scalar a constant, guarded by its present value.
  void specialize(PyObject *value);

  /// An operator on ints of which one is symbolic; null if it has no symbolic form.
  Object apply(Operator op, Objects operands);

private:
  struct Symbolic {
    Object value;
    Operand operand;
    int bits = 0; ///< For an int: its magnitude stays below 2 to this power.
    bool specialized = false;
    Object original;
  };

  int bitsOf(PyObject *value) const;
  Object boundedInt(const graph::Dim &size, int bits);
  Object combine(Operator op, PyObject *left, PyObject *right);

  Trace &trace;
  llvm::DenseMap<PyObject *, Symbolic> symbolics;
};

} // namespace sot
