#include "opcode/tensors/elision.h"

#include "opcode/cpython/operators.h"
#include "opcode/tensors/numpy/api.h"

namespace sot {

namespace {

struct ElidingUfunc {
  PyObject *ufunc = nullptr;
  /// Those for which the result has the operands' dtype, and the same bits in each of its loops.
  llvm::StringRef kinds;
};

ElidingUfunc elidingUfunc(PyObject *callable) {
  switch (operatorOf(callable).value_or(Operator::GetItem)) {
  case Operator::Add: return {SOT_IMPORT("numpy", "add"), "fiu"};
  case Operator::Subtract: return {SOT_IMPORT("numpy", "subtract"), "fiu"};
  case Operator::Multiply: return {SOT_IMPORT("numpy", "multiply"), "fiu"};
  case Operator::Divide: return {SOT_IMPORT("numpy", "divide"), "f"};
  case Operator::Power: return {SOT_IMPORT("numpy", "square"), "f"};
  case Operator::Negate: return {SOT_IMPORT("numpy", "negative"), "fiu"};
  case Operator::Absolute: return {SOT_IMPORT("numpy", "absolute"), "fiu"};
  case Operator::And: return {SOT_IMPORT("numpy", "bitwise_and"), "biu"};
  case Operator::Or: return {SOT_IMPORT("numpy", "bitwise_or"), "biu"};
  case Operator::Xor: return {SOT_IMPORT("numpy", "bitwise_xor"), "biu"};
  case Operator::Invert: return {SOT_IMPORT("numpy", "invert"), "biu"};
  default: return {};
  }
}

llvm::ArrayRef<npy_intp> axesOf(PyArrayObject *array, const npy_intp *values) {
  return {values, static_cast<size_t>(PyArray_NDIM(array))};
}

/// Whether an operand changes neither the dtype nor the layout of a result like `array`. Where
/// the operands lie in different orders, row-major order wins.
bool fitsInto(PyObject *operand, PyArrayObject *array) {
  if (PyFloat_CheckExact(operand)) return PyArray_ISFLOAT(array);
  if (PyLong_CheckExact(operand)) return !PyArray_ISBOOL(array);
  if (!PyArray_CheckExact(operand)) return Py_TYPE(operand) == PyArray_DESCR(array)->typeobj;
  PyArrayObject *other = asArray(operand);
  return PyArray_DESCR(other) == PyArray_DESCR(array) &&
         (PyArray_NDIM(other) == 0 ||
          (axesOf(other, PyArray_DIMS(other)) == axesOf(array, PyArray_DIMS(array)) &&
           (PyArray_IS_C_CONTIGUOUS(array) ||
            axesOf(other, PyArray_STRIDES(other)) == axesOf(array, PyArray_STRIDES(array)))));
}

} // namespace

bool mayElide(PyObject *callable) { return elidingUfunc(callable).ufunc != nullptr; }

bool isLargeTemporary(PyObject *object) {
  constexpr npy_intp leastBytes = 256 << 10;
  return PyArray_API && PyArray_CheckExact(object) && Py_REFCNT(object) == 1 &&
         PyArray_CHKFLAGS(asArray(object), NPY_ARRAY_OWNDATA | NPY_ARRAY_WRITEABLE) &&
         PyArray_NBYTES(asArray(object)) >= leastBytes;
}

std::optional<Elision> findElision(PyObject *callable, Objects operands, PyObject *temporary) {
  const auto [ufunc, kinds] = elidingUfunc(callable);
  PyArrayObject *array = asArray(temporary);
  // A new result might give an axis of one element another stride.
  if (!kinds.contains(PyArray_DESCR(array)->kind) ||
      llvm::is_contained(axesOf(array, PyArray_DIMS(array)), 1) ||
      !llvm::all_of(operands, [&](PyObject *operand) { return fitsInto(operand, array); }))
    return std::nullopt;
  if (operatorOf(callable) == Operator::Power) {
    int overflow = 0;
    if (!PyLong_CheckExact(operands[1]) || PyLong_AsLongAndOverflow(operands[1], &overflow) != 2)
      return std::nullopt;
    operands = operands.drop_back();
  }
  Elision elision{ufunc, ObjectList(operands.begin(), operands.end())};
  elision.arguments.push_back(temporary);
  return elision;
}

} // namespace sot
