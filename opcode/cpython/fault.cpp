#include "opcode/cpython/fault.h"

#include "opcode/cpython/hook.h"

#include <llvm/ADT/StringSet.h>

namespace sot {

void warnOnce(std::string_view message) {
  static llvm::StringSet<> reported;
  if (!reported.insert(message).second) return;
  SavedError saved;
  Unobserved unobserved;
  // If warnings are errors, the user's program must still not fail because of us.
  if (PyErr_WarnFormat(PyExc_RuntimeWarning, 1, "sot: %s", std::string(message).c_str()) < 0)
    PyErr_WriteUnraisable(nullptr);
}

void reportFault(std::string_view message) {
  warnOnce("internal fault, continuing in Python: " + std::string(message));
}

bool isInterruption() {
  Unobserved unobserved;
  Object exception = takeException();
  // A handler would have left its frame in the traceback.
  if (PyErr_GivenExceptionMatches(exception, PyExc_Exception) &&
      !Object::steal(PyException_GetTraceback(exception))) {
    restoreException(std::move(exception));
    return false;
  }
  const Object answer =
      Object::steal(tryCall(SOT_IMPORT("sot._errors", "is_interruption"), {exception.get()}));
  if (!answer) return true;
  restoreException(std::move(exception));
  return answer == Py_True;
}

void dismissError(PyObject *callable) {
  if (!PyErr_ExceptionMatches(PyExc_KeyboardInterrupt)) return PyErr_WriteUnraisable(callable);
  PyErr_Clear();
  PyErr_SetInterrupt();
}

} // namespace sot
