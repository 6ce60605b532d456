#include "opcode/cpython/internals.h"

#include "opcode/cpython/hook.h"

namespace sot {

namespace {

thread_local FrameListener *current = nullptr;
// The GIL protects these two.
int listeningThreads = 0;
_PyFrameEvalFunction displaced = _PyEval_EvalFrameDefault;

PyObject *hook(PyThreadState *thread, _PyInterpreterFrame *frame, int throwing) {
  if (FrameListener *listener = current) return listener->onFrame(Frame(frame), throwing != 0);
  return displaced(thread, frame, throwing);
}

} // namespace

FrameListener *currentListener() { return current; }

FrameListener *listen(FrameListener *listener) {
  FrameListener *previous = std::exchange(current, listener);
  if (!listener && !previous) return nullptr;
  listeningThreads += (listener != nullptr) - (previous != nullptr);

  // Another translator may have replaced the hook since the last call.
  PyInterpreterState *interpreter = PyInterpreterState_Get();
  _PyFrameEvalFunction installed = _PyInterpreterState_GetEvalFrameFunc(interpreter);
  if (listener && installed != hook) {
    displaced = installed;
    _PyInterpreterState_SetEvalFrameFunc(interpreter, hook);
  } else if (listeningThreads == 0 && installed == hook) {
    _PyInterpreterState_SetEvalFrameFunc(interpreter, displaced);
  }
  return previous;
}

} // namespace sot
