#include "opcode/cpython/python.h"

#include <fmt/format.h>

namespace sot {

PyObject *Arguments::keyword(PyObject *name) const {
  for (size_t index = 0; index < keywordCount(); ++index)
    if (PyUnicode_Compare(itemsOf(names)[index], name) == 0)
      return values[positionalCount() + index];
  return nullptr;
}

namespace {

Object filled(Object sequence, Objects items) {
  PyObject **slot = PySequence_Fast_ITEMS(sequence.get());
  for (PyObject *item : items) *slot++ = Py_NewRef(item);
  return sequence;
}

} // namespace

Object makeTuple(Objects items) { return filled(own(PyTuple_New(std::ssize(items))), items); }
Object makeList(Objects items) { return filled(own(PyList_New(std::ssize(items))), items); }

Object importObject(const char *module, llvm::StringRef path) {
  Object found = own(PyImport_ImportModule(module));
  while (!path.empty()) {
    auto [name, rest] = path.split('.');
    found = own(PyObject_GetAttrString(found, name.str().c_str()));
    path = rest;
  }
  return found;
}

PyObject *dictItem(PyObject *dict, PyObject *key) {
  PyObject *value = PyDict_GetItemWithError(dict, key);
  if (!value && PyErr_Occurred()) throw PythonError{};
  return value;
}

void storeDictItem(PyObject *dict, PyObject *key, PyObject *value) {
  if (PyODict_Check(dict))
    check(value ? PyODict_SetItem(dict, key, value) : PyODict_DelItem(dict, key));
  else
    check(value ? PyDict_SetItem(dict, key, value) : PyDict_DelItem(dict, key));
}

Object keysOf(PyObject *container) {
  PyTypeObject *base = PyODict_Check(container)  ? &PyODict_Type
                       : PyDict_Check(container) ? &PyDict_Type
                                                 : &PySet_Type;
  return own(PySequence_Tuple(own(base->tp_iter(container))));
}

PyTypeObject *threadLocalType() { return asType(SOT_IMPORT("_thread", "_local")); }

bool isImported(PyObject *globals) {
  PyObject *name = dictItem(globals, SOT_NAME("__name__"));
  PyObject *module =
      name && PyUnicode_CheckExact(name) ? dictItem(PyImport_GetModuleDict(), name) : nullptr;
  return module && PyModule_Check(module) && PyModule_GetDict(module) == globals;
}

Object attributesOf(PyObject *object) {
  if (PyObject_TypeCheck(object, threadLocalType()))
    return own(threadLocalType()->tp_getattro(object, SOT_NAME("__dict__")));
  return own(PyObject_GenericGetDict(object, nullptr));
}

void forEachReferent(PyObject *object, llvm::function_ref<void(PyObject *)> visit) {
  auto forward = [](PyObject *part, void *visitor) {
    (*static_cast<decltype(visit) *>(visitor))(part);
    return 0;
  };
  Py_TYPE(object)->tp_traverse(object, forward, &visit);
}

PyObject *referent(PyObject *object, PyTypeObject *kind) {
  PyObject *found = nullptr;
  if (Py_TYPE(object)->tp_traverse)
    forEachReferent(object, [&](PyObject *part) {
      if (!found && PyObject_TypeCheck(part, kind)) found = part;
    });
  return found;
}

Object takeException() {
  PyObject *type = nullptr, *value = nullptr, *traceback = nullptr;
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_NormalizeException(&type, &value, &traceback);
  PyException_SetTraceback(value, traceback ? traceback : Py_None);
  Py_XDECREF(type);
  Py_XDECREF(traceback);
  return Object::steal(value);
}

void restoreException(Object exception) {
  PyObject *type = Py_NewRef(typeOf(exception));
  PyObject *traceback = PyException_GetTraceback(exception);
  PyErr_Restore(type, exception.release(), traceback);
}

std::string text(PyObject *string) {
  SavedError saved;
  const char *characters = string && PyUnicode_Check(string) ? PyUnicode_AsUTF8(string) : nullptr;
  return characters ? characters : "?";
}

/// Tuples may be nested to any depth.
static std::string describeTuple(PyObject *tuple, int levels) {
  const size_t shown = levels > 0 ? 8 : 0;
  std::string items;
  for (PyObject *item : itemsOf(tuple).take_front(shown))
    items +=
        (PyTuple_CheckExact(item) ? describeTuple(item, levels - 1) : describeObject(item)) + ", ";
  if (itemsOf(tuple).size() > shown) return fmt::format("({}...)", items);
  // A single item keeps its comma.
  items.resize(items.size() - std::min<size_t>(Py_SIZE(tuple), 2));
  return fmt::format("({})", items);
}

std::string describeObject(PyObject *object) {
  constexpr size_t longest = 60;
  if (!object) return "nothing";
  SavedError saved;
  if (PyType_Check(object)) return asType(object)->tp_name;
  if (PyCode_Check(object)) return text(reinterpret_cast<PyCodeObject *>(object)->co_qualname);
  if (PyObject *descriptor = referent(object, &PyGetSetDescr_Type);
      descriptor && !PyDict_Check(object) && PyCallable_Check(object))
    return describeObject(descriptor);
  // The qualified name of a C function may be that of a private holder, such as a capsule.
  if (PyCFunction_Check(object) ||
      (PyCallable_Check(object) && llvm::StringRef(Py_TYPE(object)->tp_name).starts_with("numpy.")))
    return text(Object::steal(PyObject_GetAttr(object, SOT_NAME("__name__"))));
  if (PyFunction_Check(object) || Py_IS_TYPE(object, &PyMethodDescr_Type) ||
      Py_IS_TYPE(object, &PyWrapperDescr_Type) || Py_IS_TYPE(object, &PyGetSetDescr_Type) ||
      Py_IS_TYPE(object, &PyMemberDescr_Type))
    return text(Object::steal(PyObject_GetAttr(object, SOT_NAME("__qualname__"))));
  if (PyTuple_CheckExact(object)) return describeTuple(object, 3);
  bool reprIsSafe = !PyType_HasFeature(Py_TYPE(object), Py_TPFLAGS_HAVE_GC) &&
                    !PyObject_CheckBuffer(object) &&
                    PyType_HasFeature(Py_TYPE(object), Py_TPFLAGS_IMMUTABLETYPE);
  if (!reprIsSafe) return fmt::format("a {}", Py_TYPE(object)->tp_name);
  std::string shown = text(Object::steal(PyObject_Repr(object)));
  if (shown.size() <= longest) return shown;
  size_t end = longest;
  while ((shown[end] & 0xC0) == 0x80) --end; // Never cut a UTF-8 sequence.
  return shown.substr(0, end) + "...";
}

} // namespace sot
