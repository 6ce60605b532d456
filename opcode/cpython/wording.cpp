#include "opcode/cpython/wording.h"

namespace sot {

void rejectResult([[maybe_unused]] PyObject *self, PyObject *methodName, PyObject *result) {
#if PY_MINOR_VERSION <= 14
  const char *format = "%U returned non-string (type %.200s)";
  if (methodName == SOT_NAME("__bool__")) format = "%U should return bool, returned %s";
  if (methodName == SOT_NAME("__format__")) format = "%U must return a str, not %.200s";
  if (methodName == SOT_NAME("__iter__"))
    PyErr_Format(PyExc_TypeError, "iter() returned non-iterator of type '%.100s'",
                 Py_TYPE(result)->tp_name);
  else
    PyErr_Format(PyExc_TypeError, format, methodName, Py_TYPE(result)->tp_name);
#else
  const char *wanted = "a str";
  if (methodName == SOT_NAME("__bool__")) wanted = "a bool";
  if (methodName == SOT_NAME("__iter__")) wanted = "an iterator";
  PyErr_Format(PyExc_TypeError, "%T.%U() must return %s, not %T", self, methodName, wanted, result);
#endif
  throw PythonError{};
}

} // namespace sot
