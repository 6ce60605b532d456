#include "opcode/tracers.h"

#include "opcode/tensors/framework.h"

#include <llvm/ADT/STLExtras.h>

namespace sot {

namespace {

_PyFrameEvalFunction installedEvaluator() {
  return _PyInterpreterState_GetEvalFrameFunc(PyInterpreterState_Get());
}

} // namespace

bool isHookTaken() {
  const _PyFrameEvalFunction installed = installedEvaluator();
  if (installed == _PyEval_EvalFrameDefault) return false;
  static const _PyFrameEvalFunction ours = [] {
    const Hidden installing;
    return installedEvaluator();
  }();
  return installed != ours;
}

bool isFrameworkTracing() {
  // NumPy has no tracer.
  return llvm::any_of(frameworks(), [](const Framework *one) { return one->getGradMode; }) &&
         callObject(SOT_IMPORT("sot._tracers", "is_tracing")) == Py_True;
}

} // namespace sot
