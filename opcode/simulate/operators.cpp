// Python's operators: on scalars, tensors and containers, and through special methods.
#include "opcode/simulate/simulator.h"

#include "opcode/cpython/operators.h"
#include "opcode/cpython/wording.h"
#include "opcode/record/kinds.h"

namespace sot {

namespace {

bool isScalar(PyObject *object) {
  return isAtom(object) || object == Py_None || PyBool_Check(object);
}
bool isNumber(PyObject *object) {
  PyTypeObject *base = nativeBase(Py_TYPE(object));
  return base == &PyLong_Type || base == &PyBool_Type || base == &PyFloat_Type ||
         base == &PyComplex_Type || object == Py_None;
}
bool isPython(PyObject *method) {
  return method && !wrappedSlot(method) && !Py_IS_TYPE(method, &PyMethodDescr_Type) &&
         method != Py_None;
}
bool isSequence(PyObject *object) { return PyTuple_Check(object) || PyList_Check(object); }
bool isSetLike(PyObject *object) { return PyAnySet_Check(object) || isDictView(object); }

const char *symbolOf(Operator op) {
  static constexpr const char *symbols[] = {
      "+",   "&",  "//", "<<", "@",   "*",   "%",  "|",  "** or pow()", ">>", "-",
      "/",   "^",  "+=", "&=", "//=", "<<=", "@=", "*=", "%=",          "|=", "**=",
      ">>=", "-=", "/=", "^=", "<",   "<=",  "==", "!=", ">",           ">="};
  return symbols[static_cast<int>(op)];
}

} // namespace

Object Simulator::operate(Operator op, Objects operands, Tail tail) {
  const OperatorInfo &info = infoOf(op);
  if (!recording()) return callObject(info.function, {operands});
  if (op >= Operator::GetItem) return subscript(op, operands, tail);
  if (Object value = scalars().apply(op, operands)) return value;
  if (llvm::all_of(operands, isScalar))
    return fold(info.function, {operands},
                op == Operator::Equal || op == Operator::NotEqual ? Look::Compare : Look::Text);

  // Methods that a framework defines in Python belong to its op table.
  auto isUsers = [&](PyObject *object, PyObject *name) {
    const Object method = special(object, name);
    return isPython(method) &&
           !(isTensor(object) && (!PyFunction_Check(method.get()) || frameworkDefining(method)));
  };
  PyObject *left = operands.front(), *right = operands.back();
  if (isUnary(op)) {
    if (isUsers(left, info.method)) return callMethod(special(left, info.method), left, {}, tail);
    return isTensor(left) ? operateOnTensors(op, operands) : fold(info.function, {operands});
  }
  const OperatorInfo &plain = infoOf(plainForm(op));
  PyObject *equal = SOT_NAME("__eq__");
  if (isUsers(left, info.method) || isUsers(left, plain.method) ||
      isUsers(right, plain.reflected) ||
      (op == Operator::NotEqual && (isUsers(left, equal) || isUsers(right, equal))))
    return dispatch(op, left, right);
  if (isTensor(left) || (isTensor(right) && isNumber(left))) return operateOnTensors(op, operands);
  return isComparison(op) ? compareNatively(op, left, right) : operateNatively(op, left, right);
}

Object Simulator::operateOnTensors(Operator op, Objects operands) {
  PyObject *function = infoOf(op).function;
  // NumPy's float64 is a Python float, so `1j * x` is Python's own arithmetic.
  if (PyComplex_CheckExact(operands.front()) && PyFloat_Check(operands.back())) {
    const Object value = Object::steal(tryCall(function, {operands}));
    PyErr_Clear();
    if (Object followed = value && PyComplex_CheckExact(value.get())
                              ? recorder().hostCall(function, {operands}, value)
                              : Object())
      return followed;
  }
  const OpSpec *spec = findSpec(function, operands);
  if (!spec || spec->framework != frameworkOf(*llvm::find_if(operands, isTensor)))
    return callUnknown(function, {operands});
  return callOp(*spec, function, {operands});
}

Object Simulator::operateNatively(Operator op, PyObject *left, PyObject *right) {
  PyObject *function = infoOf(op).function;
  const Operator plain = plainForm(op);
  Object drained;
  bool modelled = false;
  if (op == Operator::InPlaceAdd && PyList_Check(left) && !isTensor(right)) {
    drained = drain(right);
    right = drained;
    modelled = heap().guardItems(left);
  } else if ((plain == Operator::Add && isSequence(left) && isSequence(right)) ||
             (plain == Operator::Or && PyDict_CheckExact(left) && PyDict_CheckExact(right))) {
    modelled = heap().guardItems(left) && heap().guardItems(right);
  } else if (plain == Operator::Multiply && isSequence(left) != isSequence(right)) {
    modelled = heap().guardItems(isSequence(left) ? left : right) &&
               heap().guardDeep(isSequence(left) ? right : left, Look::Text);
  } else if (isSetLike(left) && isSetLike(right)) {
    modelled = heap().guardDeep(left, Look::Key) && heap().guardDeep(right, Look::Key);
  } else if (!isContainer(left)) {
    return fold(function, {{left, right}}, plain == Operator::Or ? Look::Compare : Look::Text);
  }
  if (!modelled) return callUnknown(function, {{left, right}});
  if (isInPlace(op) && !PyTuple_Check(left) && !PyFrozenSet_Check(left) && isContainer(left))
    control.require(heap().markChanged(left), "changing", left);
  Object value = callNative(function, {{left, right}});
  return isSetLike(left) && value != left ? control.made(std::move(value)) : value;
}

Object Simulator::compareNatively(Operator op, PyObject *left, PyObject *right) {
  const bool isEquality = op == Operator::Equal || op == Operator::NotEqual;
  const bool sameKind =
      PyTuple_Check(left) ? PyTuple_Check(right) : PyList_Check(left) && PyList_Check(right);
  // Item by item, so that symbolic sizes are compared and not specialised.
  if (isEquality && sameKind && heap().guardItems(left) && heap().guardItems(right) &&
      llvm::all_of(itemsOf(left), isScalar) && llvm::all_of(itemsOf(right), isScalar)) {
    const bool equal = std::ranges::equal(itemsOf(left), itemsOf(right),
                                          [&](PyObject *a, PyObject *b) { return matches(a, b); });
    return boolean(equal == (op == Operator::Equal));
  }
  if (isEquality &&
      ((isPlainContainer(left) && isScalar(right)) ||
       (isScalar(left) && isPlainContainer(right))) &&
      roleOf(Py_TYPE(left)) != TypeRole::Value && roleOf(Py_TYPE(right)) != TypeRole::Value)
    return boolean(op == Operator::NotEqual);
  return fold(infoOf(op).function, {{left, right}}, Look::Compare);
}

/// The protocol of binary operators, when one of the methods is written in Python.
Object Simulator::dispatch(Operator op, PyObject *left, PyObject *right) {
  const OperatorInfo &info = infoOf(op), &plain = infoOf(plainForm(op));
  struct Attempt {
    Object method;
    PyObject *self, *other;
  };
  llvm::SmallVector<Attempt, 3> attempts{{special(left, plain.method), left, right}};
  if (isComparison(op) || Py_TYPE(left) != Py_TYPE(right)) {
    const Attempt reflected{special(right, plain.reflected), right, left};
    const bool overrides = Py_TYPE(left) != Py_TYPE(right) &&
                           heap().isSubclass(Py_TYPE(right), Py_TYPE(left)) &&
                           (isComparison(op) || reflected.method != special(left, plain.reflected));
    attempts.insert(overrides ? attempts.begin() : attempts.end(), reflected);
  }
  if (isInPlace(op)) attempts.insert(attempts.begin(), {special(left, info.method), left, right});

  // A method of a number, or of `object`, gives NotImplemented for a plain instance. What other C
  // methods do, and in which order CPython tries those of sequences, is left to CPython.
  auto declines = [&](const Attempt &attempt) {
    return !attempt.method ||
           (!isPython(attempt.method) && nativeBase(Py_TYPE(attempt.other)) == &PyBaseObject_Type &&
            !isTensor(attempt.self) && roleOf(Py_TYPE(attempt.self)) != TypeRole::Value &&
            (isComparison(op) ? isScalar(attempt.self) || isPlainContainer(attempt.self)
                              : isNumber(attempt.self)));
  };
  llvm::erase_if(attempts, declines);
  for (const Attempt &attempt : attempts)
    if (!PyFunction_Check(attempt.method.get()) &&
        !(wrappedSlot(attempt.method) && PyDescr_TYPE(attempt.method.get()) == &PyBaseObject_Type))
      return callUnknown(info.function, {{left, right}});

  for (const Attempt &attempt : attempts)
    if (Object value = callMethod(attempt.method, attempt.self, {attempt.other});
        value != Py_NotImplemented)
      return value;
  if (op == Operator::Equal || op == Operator::NotEqual)
    return boolean(identical(left, right) == (op == Operator::Equal));
  PyErr_Format(PyExc_TypeError,
               isComparison(op) ? "'%s' not supported between instances of '%.100s' and '%.100s'"
                                : "unsupported operand type(s) for %s: '%.100s' and '%.100s'",
               symbolOf(op), Py_TYPE(left)->tp_name, Py_TYPE(right)->tp_name);
  throw PythonError{};
}

Object Simulator::subscript(Operator op, Objects operands, Tail tail) {
  PyObject *container = operands.front();
  const Object method = special(container, infoOf(op).method);
  const bool patched = method && PyFunction_Check(method.get()) && !frameworkDefining(method);
  if (isTensor(container) && !patched) return operateOnTensors(op, operands);
  if (method && method != Py_None)
    return callMethod(method, container, {operands.drop_front()}, tail);
  // Such as `list[Tensor]` in a cast. After a break it would be a new object at each call.
  if (op == Operator::GetItem && PyType_Check(container) && !isPythonClass(asType(container)))
    return fold(infoOf(op).function, {operands}, Look::Key);
  if (PyObject *name = SOT_NAME("__class_getitem__");
      op == Operator::GetItem && PyType_Check(container) && !method)
    if (const Object found = heap().classAttribute(asType(container), name);
        found && found != Py_None)
      return call(getAttribute(container, name), {operands.drop_front()}, tail);
  return callUnknown(infoOf(op).function, {operands});
}

Object Simulator::length(PyObject *value) {
  if (recording() && isTensor(value)) {
    const std::optional<KnownTensor> known = recorder().tensors.use(value);
    if (known) recorder().trace.noteMeasured(known->operand);
    if (known && !known->layout->sizes.empty())
      return scalars().symbolicInt(known->layout->sizes.front().value);
  } else if (const Object method = recording() ? special(value, SOT_NAME("__len__")) : Object()) {
    Object size = callMethod(method, value);
    const std::optional<graph::Dim> known = scalars().sizeOf(size);
    if (PyLong_CheckExact(size.get()) && known && !recorder().trace.less(*known, 0)) return size;
    control.require(false, "taking the length of", value);
    size = own(PyNumber_Index(size));
    if (check(PyObject_RichCompareBool(size, Py_False, Py_LT))) {
      PyErr_SetString(PyExc_ValueError, "__len__() should return >= 0");
      throw PythonError{};
    }
    return integer(check(PyNumber_AsSsize_t(size, PyExc_OverflowError)));
  }
  if (isTensor(value)) control.require(false, "taking the length of", value);
  return integer(check(PyObject_Length(value)));
}

bool Simulator::truth(PyObject *value) {
  if (value == Py_True || value == Py_False || value == Py_None) return value == Py_True;
  control.require(value != Py_NotImplemented, "testing", value);
  if (recording() && isTensor(value)) {
    control.breakHere({Category::TensorData, "a branch depends on a tensor's value"});
  } else if (recording() && scalars().find(value)) {
    if (std::optional<graph::Dim> size = scalars().sizeOf(value))
      return !recorder().trace.equal(*size, 0);
    return fold(SOT_IMPORT("_operator", "truth"), {value}) == Py_True;
  } else if (recording() && !heap().isConstant(value)) {
    if (const Object method = special(value, SOT_NAME("__bool__")); method && isPython(method)) {
      const Object answer = callMethod(method, value);
      if (PyBool_Check(answer.get())) return answer == Py_True;
      rejectResult(value, SOT_NAME("__bool__"), answer);
    } else if (method) {
      control.require(heap().guardDeep(value, Look::Text) ||
                          (PyLong_Check(value) && heap().guardDeep(value, Look::Key)),
                      "testing", value);
    } else {
      return !special(value, SOT_NAME("__len__")) || truth(length(value));
    }
  } else if (recording() && PyType_Check(value) && isPythonClass(Py_TYPE(value))) {
    // An enum's metaclass has a say.
    if (const Object method = special(value, SOT_NAME("__bool__")))
      return truth(callMethod(method, value));
    return !special(value, SOT_NAME("__len__")) || truth(length(value));
  }
  return check(PyObject_IsTrue(value)) != 0;
}

bool Simulator::identical(PyObject *left, PyObject *right) {
  return recording() ? heap().identical(left, right) : left == right;
}

bool Simulator::matches(PyObject *left, PyObject *right) {
  // Values that are identical are also equal, but for NaN.
  if (recording() && PyFloat_CheckExact(left) && PyFloat_CheckExact(right))
    for (PyObject *value : {left, right}) heap().guardIdentityIfNaN(value);
  if (left == right) return true;
  if (!isScalar(left) && !isConstantTuple(left) && identical(left, right)) return true;
  return truth(operate(Operator::Equal, {left, right}));
}

bool Simulator::contains(PyObject *container, PyObject *item) {
  if (recording() && !isTensor(container)) {
    const Object method = special(container, SOT_NAME("__contains__"));
    if (method && method != Py_None) return truth(callMethod(method, container, {item}));
    if (!method && Py_TYPE(container)->tp_iter) {
      const Object iterator = iterate(container);
      while (Object candidate = next(iterator))
        if (matches(candidate, item)) return true;
      return false;
    }
  }
  control.require(false, "searching", container);
  return check(PySequence_Contains(container, item)) != 0;
}

/// `str`, `repr`, `ascii` or `format`.
Object Simulator::toText(PyObject *converter, PyObject *value, PyObject *spec) {
  const ObjectList arguments = spec ? ObjectList{value, spec} : ObjectList{value};
  if (!recording() || isTensor(value) || !isPythonClass(Py_TYPE(value)) ||
      converter == SOT_IMPORT("builtins", "ascii"))
    return fold(converter, {arguments});
  // By default `format` falls back on `str`, and `str` on `repr`.
  PyObject *const names[] = {SOT_NAME("__format__"), SOT_NAME("__str__"), SOT_NAME("__repr__")};
  const size_t first = spec ? 0 : converter == asObject(&PyUnicode_Type) ? 1 : 2;
  for (size_t index = first; index < std::size(names); ++index) {
    const Object method = special(value, names[index]);
    if (PyFunction_Check(method.get())) {
      Object shown = callMethod(method, value, {index == 0 ? Objects(spec) : Objects()});
      if (PyUnicode_Check(shown.get())) return shown;
      rejectResult(value, names[index], shown);
    }
    if (method != _PyType_Lookup(&PyBaseObject_Type, names[index]) ||
        (index == 0 && PyUnicode_GET_LENGTH(spec) > 0))
      break;
  }
  return fold(converter, {arguments});
}

} // namespace sot
