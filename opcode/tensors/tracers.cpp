#include "opcode/tensors/tracers.h"

#include "opcode/tensors/framework.h"

#include <dlfcn.h>
#include <llvm/ADT/STLExtras.h>

namespace sot {

namespace {

_PyFrameEvalFunction installedEvaluator() {
  return _PyInterpreterState_GetEvalFrameFunc(PyInterpreterState_Get());
}

/// Dynamo's hook serves all threads, and stays installed after an error. It would trace any Python
/// that asked this.
bool isIdleDynamo(_PyFrameEvalFunction hook) {
  PyObject *module = dictItem(PyImport_GetModuleDict(), SOT_NAME("torch._C._dynamo.eval_frame"));
  PyObject *getter = module && PyModule_Check(module)
                         ? dictItem(PyModule_GetDict(module), SOT_NAME("get_eval_frame_callback"))
                         : nullptr;
  if (!getter || !PyCFunction_Check(getter) || callObject(getter) != Py_None) return false;
  static _PyFrameEvalFunction dynamos = nullptr;
  Dl_info ofHook{}, ofGetter{};
  if (!dynamos && dladdr(reinterpret_cast<void *>(hook), &ofHook) &&
      dladdr(reinterpret_cast<void *>(PyCFunction_GET_FUNCTION(getter)), &ofGetter) &&
      ofHook.dli_fbase == ofGetter.dli_fbase)
    dynamos = hook;
  return hook == dynamos;
}

} // namespace

bool isHookTaken() {
  const _PyFrameEvalFunction installed = installedEvaluator();
  if (installed == _PyEval_EvalFrameDefault) return false;
  static const _PyFrameEvalFunction ours = [] {
    const Hidden installing;
    return installedEvaluator();
  }();
  return installed != ours && !isIdleDynamo(installed);
}

bool isFrameworkTracing() {
  // NumPy has no tracer.
  return llvm::any_of(frameworks(), [](const Framework *one) { return one->getGradMode; }) &&
         callObject(SOT_IMPORT("sot._tracers", "is_tracing")) == Py_True;
}

} // namespace sot
