#include "opcode/record/kinds.h"

#include "opcode/cpython/objects.h"
#include "opcode/tensors/framework.h"

#include <llvm/ADT/STLExtras.h>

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
  auto *slice = reinterpret_cast<PySliceObject *>(object);
  return PySlice_Check(object) && anyExceeds({slice->start, slice->stop, slice->step});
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
  return llvm::is_contained(types, Py_TYPE(object)) || PyType_Check(object) ||
         PyModule_Check(object) || (Py_TYPE(object)->tp_call && findRow(object));
}

bool isAtom(PyObject *object) {
  return PyLong_CheckExact(object) || PyUnicode_CheckExact(object) || PyFloat_CheckExact(object) ||
         PyComplex_CheckExact(object) || PyBytes_CheckExact(object) || PyRange_Check(object) ||
         roleOf(Py_TYPE(object)) == TypeRole::Value ||
         (PyCFunction_Check(object) && !descriptorOfMethod(object));
}

bool isContainer(PyObject *object) {
  return PyTuple_Check(object) || PyList_Check(object) || PyDict_Check(object) ||
         PyAnySet_Check(object);
}

bool isDictView(PyObject *object) {
  return PyDictViewSet_Check(object) || PyDictValues_Check(object);
}

PyObject *viewMethodOf(PyObject *view) {
  if (PyDictItems_Check(view)) return SOT_NAME("items");
  return PyDictValues_Check(view) ? SOT_NAME("values") : SOT_NAME("keys");
}

bool isPythonClass(PyTypeObject *type) {
  static const destructor ofClasses = asType(SOT_IMPORT("abc", "ABC"))->tp_dealloc;
  return type->tp_dealloc == ofClasses && !PyType_HasFeature(type, Py_TPFLAGS_IMMUTABLETYPE) &&
         PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE) &&
         !reinterpret_cast<PyHeapTypeObject *>(type)->_ht_tpname;
}

PyTypeObject *nativeBase(PyTypeObject *type) {
  while (isPythonClass(type)) type = type->tp_base;
  return type;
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

bool isIdentityHash(PyObject *function) {
  if (function == SOT_IMPORT("enum", "Enum.__hash__")) return true;
  if (!PyFunction_Check(function)) return false;
  auto *code = reinterpret_cast<PyCodeObject *>(PyFunction_GET_CODE(function));
  return PyUnicode_Compare(code->co_name, SOT_NAME("__hash__")) == 0 && frameworkDefining(function);
}

bool isPlaceholder(PyObject *object) {
  return std::string_view(Py_TYPE(object)->tp_name) == "functools._PlaceholderType";
}

} // namespace sot
