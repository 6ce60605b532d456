#include "opcode/cpython/internals.h"

#include "opcode/cpython/objects.h"

#include <llvm/ADT/DenseMap.h>

namespace sot {

namespace {

struct SlotInteger {
  PyObject base;
  intptr_t value;
};

PyFunctionObject *asFunction(PyObject *object) {
  return reinterpret_cast<PyFunctionObject *>(object);
}

} // namespace

Object unsharedInteger(int64_t value) {
  Object number = integer(value);
  if (Py_REFCNT(number.get()) == 1) return number;
  // The shared ones have at most one digit, like this one, which is too large to be shared.
  Object result = integer(PyLong_MASK);
  auto *copy = reinterpret_cast<PyLongObject *>(result.get());
#if PY_MINOR_VERSION == 11
  copy->ob_digit[0] = static_cast<digit>(std::abs(value));
  Py_SET_SIZE(copy, Py_SIZE(number.get()));
#else
  constexpr uintptr_t immortalBit = 4;
  copy->long_value = reinterpret_cast<PyLongObject *>(number.get())->long_value;
  copy->long_value.lv_tag &= ~immortalBit;
#endif
  return result;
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

bool allowsWeakReferences(PyTypeObject *type) { return type->tp_weaklistoffset != 0; }

PyWeakReference *firstWeakReference(PyObject *object) {
  const Py_ssize_t offset = Py_TYPE(object)->tp_weaklistoffset;
  return offset ? *reinterpret_cast<PyWeakReference **>(reinterpret_cast<char *>(object) + offset)
                : nullptr;
}

PyObject *existingInstanceDict(PyObject *object) {
  PyObject **dict = _PyObject_GetDictPtr(object);
  return dict ? *dict : nullptr;
}

void replaceInstanceDict(PyObject *object, PyObject *dict) {
#if PY_MINOR_VERSION == 13
  // In 3.13 the generic setter leaves the values that lie inside the object in force.
  if (PyType_HasFeature(Py_TYPE(object), Py_TPFLAGS_MANAGED_DICT)) {
    check(_PyObject_SetManagedDict(object, dict));
    return;
  }
#endif
  check(PyObject_GenericSetDict(object, dict, nullptr));
}

bool hasInstanceDict(PyTypeObject *type) {
  return type->tp_dictoffset != 0 || PyType_HasFeature(type, Py_TPFLAGS_MANAGED_DICT);
}

Object classDict(PyTypeObject *type) {
#if PY_MINOR_VERSION == 11
  return share(type->tp_dict);
#else
  return own(PyType_GetDict(type));
#endif
}

llvm::SmallVector<PyObject **, 12> fieldsOfFunction(PyObject *function) {
  PyFunctionObject *raw = asFunction(function);
  llvm::SmallVector<PyObject **, 12> fields{
      &raw->func_name,        &raw->func_qualname, &raw->func_module,
      &raw->func_doc,         &raw->func_defaults, &raw->func_kwdefaults,
      &raw->func_annotations, &raw->func_closure,  &raw->func_dict};
#if PY_MINOR_VERSION >= 12
  fields.push_back(&raw->func_typeparams);
#endif
#if PY_MINOR_VERSION >= 14
  fields.push_back(&raw->func_annotate);
#endif
  return fields;
}

void completeFunction(PyObject *function, int flags, llvm::function_ref<Object()> pop) {
  enum : uint8_t { Defaults = 1, KeywordDefaults = 2, Annotations = 4, Closure = 8, Annotate = 16 };
  PyFunctionObject *raw = asFunction(function);
  if (flags & Closure) raw->func_closure = pop().release();
#if PY_MINOR_VERSION >= 14
  if (flags & Annotate) raw->func_annotate = pop().release();
#endif
#if PY_MINOR_VERSION == 14
  // From 3.14.1 the interpreter corrects the name that the compiler gave it.
  if ((flags & Annotate) && Py_Version >= 0x030E0100 && PyFunction_Check(raw->func_annotate))
    Py_SETREF(asFunction(raw->func_annotate)->func_qualname,
              own(PyUnicode_FromFormat("%U.__annotate__", raw->func_qualname)).release());
#endif
  if (flags & Annotations) raw->func_annotations = pop().release();
  if (flags & KeywordDefaults) raw->func_kwdefaults = pop().release();
  if (flags & Defaults) raw->func_defaults = pop().release();
}

bool isLazyImport([[maybe_unused]] PyObject *object) {
#if PY_MINOR_VERSION >= 15
  return Py_IS_TYPE(object, &PyLazyImport_Type);
#else
  return false;
#endif
}

Object warningFilters() {
#if PY_MINOR_VERSION >= 14
  // Under `-X context_aware_warnings`, `catch_warnings` keeps its filters in this variable.
  PyObject *context = nullptr;
  check(PyContextVar_Get(SOT_IMPORT("_warnings", "_warnings_context"), nullptr, &context));
  if (context) return attribute(Object::steal(context), SOT_NAME("_filters"));
#endif
  return share(dictItem(SOT_IMPORT("warnings", "__dict__"), SOT_NAME("filters")));
}

PyTypeObject *slotIntegerType() {
  static PyType_Slot slots[] = {{}};
  static PyType_Spec spec{"sot._core.SlotInteger", sizeof(SlotInteger), 0,
                          Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
  static PyTypeObject *const type = [] {
    SavedError saved;
    return asType(PyType_FromSpec(&spec));
  }();
  return type;
}

PyObject *slotInteger(intptr_t value) {
  static auto *known = new llvm::DenseMap<intptr_t, PyObject *>;
  if (PyObject *found = known->lookup(value)) return found;
  Object made = own(PyType_GenericAlloc(slotIntegerType(), 0));
  reinterpret_cast<SlotInteger *>(made.get())->value = value;
  return (*known)[value] = made.release();
}

intptr_t valueOfSlotInteger(PyObject *object) {
  return reinterpret_cast<SlotInteger *>(object)->value;
}

} // namespace sot
