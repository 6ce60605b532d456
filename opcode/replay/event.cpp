#include "opcode/replay/event.h"

#include "opcode/cpython/hook.h"
#include "opcode/cpython/objects.h"
#include "opcode/segment/to_python.h"

namespace sot {

Object Event::toPython() const {
  static constexpr const char *kinds[] = {"break", "fallback", "retranslation"};
  OwnedList places;
  for (const Place &place : stack) places.add(makeTuple({place.code, integer(place.line)}));
  return own(Py_BuildValue("ssOO", kinds[kind], categoryName(reason.category),
                           string(reason.detail).get(), makeList(places).get()));
}

Object Event::toError() const {
  const Unobserved unobserved;
  return callObject(SOT_IMPORT("sot._engine", "strict_error"), {toPython().get()});
}

PyCodeObject *subjectOf(PyObject *callable) {
  // The partial keeps its function alive.
  if (typeOf(callable) == SOT_IMPORT("functools", "partial"))
    callable = attribute(callable, SOT_NAME("func")).get();
  if (PyMethod_Check(callable)) callable = PyMethod_GET_FUNCTION(callable);
  if (PyTypeObject *type = Py_TYPE(callable); type != &PyFunction_Type) {
    callable = _PyType_Lookup(type, SOT_NAME("__call__"));
    PyObject *forward = _PyType_Lookup(type, SOT_NAME("forward"));
    if (forward && callable && !dictItem(classDict(type), SOT_NAME("__call__"))) callable = forward;
  }
  if (!callable || !PyFunction_Check(callable)) return nullptr;
  // Decorators such as `torch.no_grad()` leave a trail to what they wrap.
  constexpr int mostWrappers = 8;
  for (int depth = 0; depth < mostWrappers; ++depth) {
    PyObject *attributes = reinterpret_cast<PyFunctionObject *>(callable)->func_dict;
    PyObject *inner = attributes ? dictItem(attributes, SOT_NAME("__wrapped__")) : nullptr;
    if (!inner || !PyFunction_Check(inner)) break;
    callable = inner;
  }
  return codeOfFunction(callable);
}

} // namespace sot
