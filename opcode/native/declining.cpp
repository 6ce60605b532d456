#include "opcode/native/declining.h"

#include "opcode/cpython/fault.h"

namespace sot {

namespace {

std::string afterFault(const std::string &message) {
  reportFault(message);
  return "an internal fault: " + message;
}

std::string takePythonReason() {
  const Object error = takeException();
  if (PyErr_GivenExceptionMatches(error, SOT_IMPORT("sot._core", "Unsupported")))
    return text(own(PyObject_Str(error)));
  restoreException(error);
  if (isInterruption()) throw PythonError{};
  PyErr_Clear();
  if (PyErr_GivenExceptionMatches(error, PyExc_MemoryError)) throw std::bad_alloc();
  if (PyErr_GivenExceptionMatches(error, PyExc_RecursionError)) return "the recursion limit";
  const Object verdict =
      callObject(SOT_IMPORT("sot._frameworks.lowering.declining", "diagnose"), {{error.get()}});
  const std::string message = text(itemsOf(verdict)[0]);
  return itemsOf(verdict)[1] == Py_True ? afterFault(message) : message;
}

} // namespace

std::optional<std::string> reasonAgainst(llvm::function_ref<void()> attempt) {
  try {
    attempt();
    return std::nullopt;
  } catch (const PythonError &) {
    return takePythonReason();
  } catch (const std::invalid_argument &refusal) {
    return refusal.what();
  } catch (const std::overflow_error &refusal) {
    return refusal.what();
  } catch (const std::length_error &refusal) {
    return refusal.what();
  } catch (const std::bad_alloc &) {
    throw;
  } catch (const std::exception &fault) {
    return afterFault(fault.what());
  }
}

} // namespace sot
