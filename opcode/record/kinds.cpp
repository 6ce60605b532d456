#include "opcode/record/kinds.h"

#include "opcode/tensors/framework.h"

#include <llvm/ADT/STLExtras.h>

#include <bit>

namespace sot {

namespace {

bool exceeds(PyObject *object, int levels, int64_t &visits) {
  auto anyExceeds = [&](Objects parts) {
    visits -= std::ssize(parts);
    return levels == 0 || visits < 0 ||
           llvm::any_of(parts, [&](PyObject *part) { return exceeds(part, levels - 1, visits); });
  };
  if (PyTuple_Check(object)) return anyExceeds(itemsOf(object));
  if (PyFrozenSet_Check(object)) return anyExceeds(itemsOf(keysOf(object)));
  if (PyMethod_Check(object))
    return anyExceeds({PyMethod_GET_FUNCTION(object), PyMethod_GET_SELF(object)});
  return PySlice_Check(object) && anyExceeds(partsOfSlice(object));
}

} // namespace

bool nestsTooMuch(PyObject *object) {
  constexpr int deepestNesting = 32;
  int64_t visits = 1 << 20;
  return exceeds(object, deepestNesting, visits);
}

bool isUnique(PyObject *object) {
  static PyTypeObject *const types[] = {Py_TYPE(Py_None),
                                        Py_TYPE(Py_Ellipsis),
                                        Py_TYPE(Py_NotImplemented),
                                        &PyBool_Type,
                                        &PyCode_Type,
                                        &PyMethodDescr_Type,
                                        &PyClassMethodDescr_Type,
                                        &PyWrapperDescr_Type,
                                        &PyGetSetDescr_Type,
                                        &PyMemberDescr_Type,
                                        &PyClassMethod_Type,
                                        &PyStaticMethod_Type,
                                        &PyInstanceMethod_Type,
                                        &PyProperty_Type,
                                        &PyContextVar_Type,
                                        &Py_GenericAliasType,
                                        slotIntegerType(),
                                        asType(SOT_IMPORT("types", "UnionType")),
                                        asType(SOT_IMPORT("re", "Pattern")),
                                        asType(SOT_IMPORT("collections", "_tuplegetter"))};
  // One that a function has made may hold anything in its closure, and be replaced at any time.
  if (PyObject *getter =
          Py_IS_TYPE(object, &PyProperty_Type) ? referent(object, &PyFunction_Type) : nullptr;
      getter && PyFunction_GET_CLOSURE(getter) &&
      llvm::StringRef(describeObject(getter)).contains("<locals>"))
    return false;
  return llvm::is_contained(types, Py_TYPE(object)) || PyType_Check(object) ||
         PyModule_Check(object) || (Py_TYPE(object)->tp_call && findSpec(object));
}

bool isAtom(PyObject *object) {
  return PyLong_CheckExact(object) || PyUnicode_CheckExact(object) || PyFloat_CheckExact(object) ||
         PyComplex_CheckExact(object) || PyBytes_CheckExact(object) || PyRange_Check(object) ||
         // A ufunc that has no `OpSpec` may hold a Python function.
         (roleOf(Py_TYPE(object)) == TypeRole::Value &&
          (!Py_TYPE(object)->tp_call || findSpec(object))) ||
         (PyCFunction_Check(object) && !descriptorOfMethod(object));
}

bool isLongText(PyObject *object) {
  constexpr Py_ssize_t longest = 1 << 14;
  return (PyUnicode_CheckExact(object) || PyBytes_CheckExact(object)) &&
         PyObject_Length(object) > longest;
}

bool isConstantTuple(PyObject *value) {
  return PyTuple_CheckExact(value) && !nestsTooMuch(value) &&
         llvm::all_of(itemsOf(value), [](PyObject *item) {
           return isUnique(item) || (isAtom(item) && !isLongText(item)) || isConstantTuple(item);
         });
}

bool isContainer(PyObject *object) {
  return PyTuple_Check(object) || PyList_Check(object) || PyDict_Check(object) ||
         PyAnySet_Check(object);
}

bool isPlainContainer(PyObject *object) {
  PyTypeObject *base = nativeBase(Py_TYPE(object));
  if (!isContainer(object)) return false;
  if (isRebuildable(base) || base == &PyFrozenSet_Type || roleOf(base) == TypeRole::Sequence)
    return true;
  // A named tuple of C's, unless it has fields beyond its items.
  PyObject *visible = _PyType_Lookup(base, SOT_NAME("n_sequence_fields")),
           *all = _PyType_Lookup(base, SOT_NAME("n_fields"));
  return visible && visible == all;
}

std::vector<PyObject *> contentsOf(PyObject *container) {
  if (PyList_Check(container)) return itemsOf(container).vec();
  std::vector<PyObject *> contents;
  PyObject *key = nullptr, *value = nullptr;
  for (Py_ssize_t position = 0; PyDict_Next(container, &position, &key, &value);)
    contents.insert(contents.end(), {key, value});
  return contents;
}

ObjectList partsOfSlice(PyObject *slice) {
  const auto *fields = reinterpret_cast<PySliceObject *>(slice);
  return {fields->start, fields->stop, fields->step};
}

bool isDictView(PyObject *object) {
  return PyDictViewSet_Check(object) || PyDictValues_Check(object);
}

PyObject *viewMethodOf(PyObject *view) {
  if (PyDictItems_Check(view)) return SOT_NAME("items");
  return PyDictValues_Check(view) ? SOT_NAME("values") : SOT_NAME("keys");
}

bool isRebuildable(PyTypeObject *base) {
  static PyTypeObject *const bases[] = {&PyBaseObject_Type,
                                        &PyTuple_Type,
                                        &PyList_Type,
                                        &PyDict_Type,
                                        &PySet_Type,
                                        &PyODict_Type,
                                        asType(SOT_IMPORT("collections", "defaultdict")),
                                        asType(SOT_IMPORT("types", "SimpleNamespace"))};
  return llvm::is_contained(bases, base);
}

PyObject *descriptorOfMethod(PyObject *method) {
  if (!PyCFunction_Check(method)) return nullptr;
  auto *function = reinterpret_cast<PyCFunctionObject *>(method);
  if (!function->m_self || PyModule_Check(function->m_self)) return nullptr;
  Object name = own(PyUnicode_InternFromString(function->m_ml->ml_name));
  for (PyObject *base : itemsOf(Py_TYPE(function->m_self)->tp_mro)) {
    PyObject *found = _PyType_Lookup(asType(base), name);
    if (found && Py_IS_TYPE(found, &PyMethodDescr_Type) &&
        reinterpret_cast<PyMethodDescrObject *>(found)->d_method == function->m_ml)
      return found;
  }
  return nullptr;
}

std::pair<PyObject *, PyObject *> unbindNative(PyObject *method) {
  PyObject *descriptor = descriptorOfMethod(method);
  if (typeOf(method) == SOT_IMPORT("types", "MethodWrapperType"))
    descriptor = referent(method, &PyWrapperDescr_Type);
  if (!descriptor) return {};
  // The method keeps it alive, and `ndarray.resize` refuses if it finds a further reference.
  return {descriptor, attribute(method, SOT_NAME("__self__")).get()};
}

void *wrappedSlot(PyObject *descriptor) {
  return descriptor && Py_IS_TYPE(descriptor, &PyWrapperDescr_Type)
             ? reinterpret_cast<PyWrapperDescrObject *>(descriptor)->d_wrapped
             : nullptr;
}

PyObject *targetOfTrampoline(PyObject *object) {
  auto *function = reinterpret_cast<PyCFunctionObject *>(object);
  const bool isOurs = PyCFunction_Check(object) && function->m_ml->ml_name == &trampolineName[0];
  return isOurs ? function->m_self : nullptr;
}

Object valueOf(PyObject *descriptor, PyObject *object) {
  Object value =
      Object::steal(Py_TYPE(descriptor)->tp_descr_get(descriptor, object, typeOf(object)));
  if (!value) PyErr_Clear();
  return value;
}

bool isIdentityHash(PyObject *function) {
  if (function == SOT_IMPORT("enum", "Enum.__hash__")) return true;
  if (!PyFunction_Check(function)) return false;
  PyCodeObject *code = codeOfFunction(function);
  return PyUnicode_Compare(code->co_name, SOT_NAME("__hash__")) == 0 && frameworkDefining(function);
}

uint64_t hashOf(PyObject *value) {
  // The hash of -1 is that of -2, and the hash of -0.0 that of 0.0.
  if (PyFloat_CheckExact(value)) return std::bit_cast<uint64_t>(PyFloat_AS_DOUBLE(value));
  if (PyLong_CheckExact(value)) return PyLong_AsUnsignedLongLongMask(value);
  if (!isAtom(value) || roleOf(Py_TYPE(value)) == TypeRole::Value)
    return reinterpret_cast<uintptr_t>(value);
  return PyObject_Hash(value);
}

} // namespace sot
