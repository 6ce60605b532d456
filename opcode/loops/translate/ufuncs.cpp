#include "opcode/loops/translate/ufuncs.h"

namespace sot::loops {

namespace {

PyUFuncObject *asUfunc(PyObject *ufunc) { return reinterpret_cast<PyUFuncObject *>(ufunc); }

/// How `resolve_dtypes` is told of an operand. Python's numbers adapt to the others.
PyObject *describe(const Type &type, Flavor either) {
  const Flavor flavor = type.flavor == Flavor::Either ? either : type.flavor;
  if (flavor == Flavor::NumPy || type.number == NPY_BOOL) return descriptorOf(type.number);
  return asObject(type.number == NPY_INT64    ? &PyLong_Type
                  : type.number == NPY_DOUBLE ? &PyFloat_Type
                                              : &PyComplex_Type);
}

std::optional<UfuncLoop> resolve(PyObject *ufunc, llvm::ArrayRef<Value> operands, Flavor either) {
  ObjectList dtypes;
  for (const Value &operand : operands) dtypes.push_back(describe(*operand.type, either));
  dtypes.push_back(Py_None);
  const Object resolved = Object::steal(
      PyObject_CallMethodOneArg(ufunc, SOT_NAME("resolve_dtypes"), makeTuple(dtypes)));
  if (!resolved) return PyErr_Clear(), std::nullopt;
  llvm::SmallVector<int, 4> numbers;
  for (PyObject *dtype : itemsOf(resolved))
    numbers.push_back(reinterpret_cast<PyArray_Descr *>(dtype)->type_num);
  // An int is compared as an object, in case it is too large. Machine code leaves if it is.
  if (operands.size() == 2)
    for (int side : {0, 1})
      if (numbers[side] == NPY_OBJECT && operands[side].type->isInteger())
        numbers[side] = numbers[1 - side];
  return llvm::all_of(numbers, isSupported) ? loopFor(ufunc, numbers) : std::nullopt;
}

} // namespace

std::optional<UfuncLoop> loopFor(PyObject *object, llvm::ArrayRef<int> numbers) {
  const PyUFuncObject &ufunc = *asUfunc(object);
  for (int index = 0; index < ufunc.ntypes && ufunc.nargs == std::ssize(numbers); ++index)
    if (llvm::equal(numbers, llvm::ArrayRef(ufunc.types + index * ufunc.nargs, ufunc.nargs)) &&
        ufunc.functions[index])
      return UfuncLoop{reinterpret_cast<void *>(ufunc.functions[index]),
                       ufunc.data ? ufunc.data[index] : nullptr,
                       llvm::SmallVector<int, 4>(numbers)};
  return std::nullopt;
}

std::optional<UfuncLoop> findLoop(PyObject *ufunc, llvm::ArrayRef<Value> operands) {
  if (asUfunc(ufunc)->nout != 1 || asUfunc(ufunc)->nin != std::ssize(operands) ||
      asUfunc(ufunc)->core_enabled)
    return std::nullopt;
  const auto loop = resolve(ufunc, operands, Flavor::Python);
  const bool isSure =
      llvm::none_of(operands, [](auto &one) { return one.type->flavor == Flavor::Either; });
  return isSure || loop == resolve(ufunc, operands, Flavor::NumPy) ? loop : std::nullopt;
}

bool isNumPysOwn(PyObject *callable) {
  return isNativeUfunc(callable) &&
         PyDict_GetItemString(SOT_IMPORT("numpy._core.umath", "__dict__"),
                              asUfunc(callable)->name) == callable;
}

} // namespace sot::loops
