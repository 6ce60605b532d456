#include "opcode/record/scalars.h"

#include "opcode/cpython/operators.h"

#include <bit>
#include <cmath>

namespace sot {

namespace {

std::optional<int64_t> smallInteger(PyObject *value) {
  if (!PyLong_CheckExact(value) && !PyBool_Check(value)) return std::nullopt;
  int overflow = 0;
  const int64_t number = PyLong_AsLongLongAndOverflow(value, &overflow);
  return !overflow && fitsSymbol(number) ? std::optional(number) : std::nullopt;
}

Object unsharedCopy(PyObject *value) {
  if (PyFloat_CheckExact(value)) return own(PyFloat_FromDouble(PyFloat_AS_DOUBLE(value)));
  if (PyComplex_CheckExact(value)) return own(PyComplex_FromCComplex(PyComplex_AsCComplex(value)));
  const Py_ssize_t length = PyUnicode_GET_LENGTH(value);
  Object copy = own(PyUnicode_New(length, PyUnicode_MAX_CHAR_VALUE(value)));
  check(PyUnicode_CopyCharacters(copy, 0, value, 0, length));
  return copy;
}

} // namespace

bool Scalars::canBeSymbolic(PyObject *value) {
  if (PyLong_CheckExact(value)) return smallInteger(value).has_value();
  // NaN and names such as "auto" are often told by their identity.
  if (PyFloat_CheckExact(value)) return !std::isnan(PyFloat_AS_DOUBLE(value));
  if (PyComplex_CheckExact(value))
    return !std::isnan(PyComplex_RealAsDouble(value)) && !std::isnan(PyComplex_ImagAsDouble(value));
  return PyUnicode_CheckExact(value) && PyUnicode_GET_LENGTH(value) > 0 &&
         !PyUnicode_CHECK_INTERNED(value);
}

Object Scalars::bind(PyObject *value, Phase phase, ValueCheck &expected) {
  if (PyLong_CheckExact(value)) {
    const graph::Dim symbol = trace.newSymbol(PyLong_AsLongLong(value), phase);
    expected = {.kind = ValueCheck::Integer, .extent = trace.pool().store(Extent{symbol, true})};
    Object symbolic = symbolicInt(symbol);
    symbolics[symbolic].original = share(value);
    return symbolic;
  }
  const Operand target = trace.newRegister(phase);
  expected = trace.expect(ValueCheck::Type, typeOf(value), target);
  Object symbolic = unsharedCopy(value);
  symbolics[symbolic] = {.value = symbolic, .operand = target, .original = share(value)};
  return symbolic;
}

Object Scalars::symbolicInt(const graph::Dim &size, int bits) {
  if (size.isConstant()) return integer(size.constant());
  Object symbolic = unsharedInteger(trace.hint(size));
  symbolics[symbolic] = {symbolic, trace.size(size), bits};
  return symbolic;
}

PyObject *Scalars::concrete(PyObject *value) const {
  auto found = symbolics.find(value);
  return found != symbolics.end() && found->second.original ? found->second.original.get() : value;
}

const Operand *Scalars::find(PyObject *value) const {
  auto found = symbolics.find(value);
  return found == symbolics.end() || found->second.specialized ? nullptr : &found->second.operand;
}

std::optional<graph::Dim> Scalars::sizeOf(PyObject *value) const {
  if (const Operand *operand = find(value))
    return operand->size ? std::optional(*operand->size) : std::nullopt;
  return smallInteger(value);
}

void Scalars::specialize(PyObject *value) {
  const Operand *operand = find(value);
  if (!operand) return;
  const ValueCheck same = trace.expect(ValueCheck::Equal, value);
  if (operand->size)
    trace.equal(*operand->size, trace.hint(*operand->size));
  else if (trace.phaseOf(*operand) == Phase::Guards)
    trace.addGuard({.holder = *operand, .expected = same});
  else
    trace.addStep(
        {.kind = Step::Host, .callable = typeOf(value), .arguments = {*operand}, .result = same});
  symbolics[value].specialized = true;
}

int Scalars::bitsOf(PyObject *value) const {
  if (find(value)) return symbolics.find(value)->second.bits;
  return static_cast<int>(
      std::bit_width(static_cast<uint64_t>(std::abs(PyLong_AsLongLong(value)))));
}

/// An exit cannot fail, so a value that might overflow is checked where it is made.
Object Scalars::boundedInt(const graph::Dim &size, int bits) {
  if (bits <= widestInteger || size.isConstant()) return symbolicInt(size, bits);
  constexpr int64_t bound = int64_t{1} << symbolBits;
  return trace.less(size, bound) && trace.less(-bound, size) ? symbolicInt(size) : Object();
}

Object Scalars::combine(Operator op, PyObject *left, PyObject *right) {
  const std::optional<graph::Dim> a = sizeOf(left), b = sizeOf(right);
  if (!a || !b) return {};
  const int wider = std::max(bitsOf(left), bitsOf(right));
  switch (plainForm(op)) {
  case Operator::Add: return boundedInt(*a + *b, wider + 1);
  case Operator::Subtract: return boundedInt(*a - *b, wider + 1);
  case Operator::Multiply: return boundedInt(*a * *b, bitsOf(left) + bitsOf(right));
  case Operator::FloorDivide:
    return trace.equal(*b, 0) ? Object() : symbolicInt(floorDiv(*a, *b), wider);
  case Operator::Modulo:
    return trace.equal(*b, 0) ? Object() : symbolicInt(floorMod(*a, *b), wider);
  case Operator::Equal: return boolean(trace.equal(*a, *b));
  case Operator::NotEqual: return boolean(!trace.equal(*a, *b));
  case Operator::Less: return boolean(trace.less(*a, *b));
  case Operator::Greater: return boolean(trace.less(*b, *a));
  case Operator::LessEqual: return boolean(!trace.less(*b, *a));
  case Operator::GreaterEqual: return boolean(!trace.less(*a, *b));
  default: return {};
  }
}

Object Scalars::apply(Operator op, Objects operands) {
  if (llvm::none_of(operands, [&](PyObject *operand) { return find(operand); })) return {};
  try {
    if (op == Operator::Negate) return combine(Operator::Subtract, Py_False, operands[0]);
    return operands.size() == 2 ? combine(op, operands[0], operands[1]) : Object();
  } catch (const std::overflow_error &) {
    return {};
  }
}

} // namespace sot
