#include "opcode/loops/inputs.h"

#include "opcode/cpython/binding.h"
#include "opcode/loops/boxing.h"
#include "opcode/record/kinds.h"
#include "opcode/tensors/framework.h"
#include "opcode/tensors/numpy/api.h"

namespace sot::loops {

namespace {

/// Whether reading a class attribute through an instance only fetches or binds.
bool bindsPlainly(PyObject *attribute) {
  PyTypeObject *cls = Py_TYPE(attribute);
  return !cls->tp_descr_get || cls == &PyMemberDescr_Type || cls == &PyStaticMethod_Type ||
         PyType_HasFeature(cls, Py_TPFLAGS_METHOD_DESCRIPTOR) ||
         asObject(cls) == SOT_IMPORT("_collections", "_tuplegetter");
}

Object readName(Objects scopes, PyObject *name) {
  for (PyObject *scope : scopes) {
    if (!scope || !PyDict_CheckExact(scope)) return {};
    if (PyObject *value = dictItem(scope, name))
      return isLazyImport(value) ? Object() : share(value);
  }
  return {};
}

} // namespace

Object plainAttribute(PyObject *owner, PyObject *name) {
  PyObject *found = _PyType_Lookup(Py_TYPE(owner), name);
  if (PyModule_CheckExact(owner)) return found ? Object() : readName(PyModule_GetDict(owner), name);
  if (PyType_CheckExact(owner)) {
    PyObject *own = found ? nullptr : _PyType_Lookup(asType(owner), name);
    if (!own || !bindsPlainly(own)) return {};
  } else if (Py_TYPE(owner)->tp_getattro != PyObject_GenericGetAttr ||
             (found && !bindsPlainly(found))) {
    return {};
  }
  Object value = Object::steal(PyObject_GetAttr(owner, name));
  if (!value) PyErr_Clear();
  return value;
}

PyObject *containerOf(const Input &input, Frame frame, llvm::ArrayRef<Object> earlier) {
  PyObject *owner = input.owner == rootFrame ? nullptr : earlier[input.owner].get();
  if (input.source == Input::Cell) return owner;
  PyObject *scope = input.source == Input::Name ? frame.locals()
                    : owner                     ? PyFunction_GET_GLOBALS(owner)
                                                : frame.globals();
  return scope && PyDict_CheckExact(scope) ? scope : nullptr;
}

Object readInput(const Input &input, Frame frame, llvm::ArrayRef<Object> earlier) {
  PyObject *owner = input.owner == rootFrame ? nullptr : earlier[input.owner].get();
  switch (input.source) {
  case Input::Constant: return input.name;
  case Input::Slot: return share(frame.slot(input.index));
  case Input::Global:
    return readName(
        {containerOf(input, frame, earlier),
         owner ? reinterpret_cast<PyFunctionObject *>(owner)->func_builtins : frame.builtins()},
        input.name);
  case Input::Name:
    return readName({frame.locals(), frame.globals(), frame.builtins()}, input.name);
  case Input::Cell: return share(PyCell_GET(owner));
  case Input::Attribute: return plainAttribute(owner, input.name);
  case Input::Closure: return share(itemsOf(PyFunction_GET_CLOSURE(owner))[input.index]);
  case Input::Default: return share(defaultOf(owner, input.index));
  case Input::Self:
    return share(PyMethod_Check(owner) ? PyMethod_GET_SELF(owner) : PyCFunction_GET_SELF(owner));
  case Input::Function: return share(PyMethod_GET_FUNCTION(owner));
  case Input::Wrapped: return share(unwrapTranslated(owner));
  }
  return {};
}

void writeVariable(const Input &input, Frame frame, llvm::ArrayRef<Object> earlier,
                   PyObject *value) {
  PyObject *container = containerOf(input, frame, earlier);
  check(input.source == Input::Cell ? PyCell_Set(container, value)
                                    : PyDict_SetItem(container, input.name, value));
}

bool isNativeUfunc(PyObject *object) {
  if (!Py_IS_TYPE(object, &PyUFunc_Type)) return false;
  const auto *ufunc = reinterpret_cast<PyUFuncObject *>(object);
  return ufunc->ntypes == 0 || ufunc->types[0] != NPY_OBJECT;
}

PyObject *likenessOf(PyObject *object) {
  if (PyCFunction_Check(object)) {
    PyObject *self = PyCFunction_GET_SELF(object);
    PyObject *likeness = !self || PyModule_Check(self) ? object : descriptorOfMethod(object);
    return likeness ? likeness : Py_None;
  }
  // The tables have some bound methods too, such as `np.random.rand`.
  if (PyMethod_Check(object)) return Py_None;
  if (findSpec(object) || isNativeUfunc(object) || object == Py_Ellipsis ||
      Py_IS_TYPE(object, &PyMethodDescr_Type) ||
      typeOf(object) == SOT_IMPORT("numpy._core._multiarray_umath", "_ArrayFunctionDispatcher") ||
      (PyType_Check(object) && isLasting(asType(object))) ||
      (PyArray_DescrCheck(object) && !isAnnotated(reinterpret_cast<PyArray_Descr *>(object))))
    return object;
  return PyFunction_Check(object) ? PyFunction_GET_CODE(object) : Py_None;
}

} // namespace sot::loops
