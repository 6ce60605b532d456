#include "opcode/cpython/internals.h"

#include "opcode/cpython/native_thread.h"
#include "opcode/cpython/watch.h"

#include <llvm/Support/SaveAndRestore.h>

#include <stdexcept>

namespace sot {

namespace {

thread_local FrameListener *current = nullptr;
/// The frame that this thread has passed on to another translator's hook.
thread_local _PyInterpreterFrame *passedOn = nullptr;
// The GIL protects these.
int listeningThreads = 0;
bool watcherIsArmed = false;
_PyFrameEvalFunction displaced = _PyEval_EvalFrameDefault;
/// A child has no other threads, which would keep the hook installed for good.
[[maybe_unused]] const int hookForkHandler =
    pthread_atfork(nullptr, nullptr, [] { listeningThreads = current ? 1 : 0; });

PyObject *hook(PyThreadState *thread, _PyInterpreterFrame *frame, int throwing);

/// Installs or removes the hook. Another translator may have replaced it since the last call.
void update(bool displaces) {
  PyInterpreterState *interpreter = PyInterpreterState_Get();
  const _PyFrameEvalFunction installed = _PyInterpreterState_GetEvalFrameFunc(interpreter);
  if (installed != hook) {
    if (!displaces && !(watcherIsArmed && installed == _PyEval_EvalFrameDefault)) return;
    displaced = installed;
    _PyInterpreterState_SetEvalFrameFunc(interpreter, hook);
  } else if (listeningThreads == 0 && !(watcherIsArmed && displaced == _PyEval_EvalFrameDefault)) {
    _PyInterpreterState_SetEvalFrameFunc(interpreter,
                                         std::exchange(displaced, _PyEval_EvalFrameDefault));
  }
}

PyObject *hook(PyThreadState *thread, _PyInterpreterFrame *frame, int throwing) {
  NativeThread::enter();
  if (FrameListener *listener = current) return listener->onFrame(Frame(frame), throwing != 0);
  if (displaced != _PyEval_EvalFrameDefault && frame != passedOn) {
    // Dynamo passes frames on to the hook that it displaced, which may be this one.
    const llvm::SaveAndRestore passing(passedOn, frame);
    return displaced(thread, frame, throwing);
  }
  if (watcherIsArmed && displaced == _PyEval_EvalFrameDefault &&
      _PyInterpreterState_GetEvalFrameFunc(thread->interp) == hook)
    return Watcher::current->onFrame(Frame(frame), throwing != 0);
  update(false); // Dynamo also puts it back when nobody wants it any more.
  return _PyEval_EvalFrameDefault(thread, frame, throwing);
}

} // namespace

FrameListener *currentListener() { return listeningThreads == 0 ? nullptr : current; }

FrameListener *listen(FrameListener *listener) {
  FrameListener *previous = std::exchange(current, listener);
  if (!listener && !previous) return nullptr;
  listeningThreads += (listener != nullptr) - (previous != nullptr);
  update(listener != nullptr);
  return previous;
}

void armWatcher(bool armed) {
  watcherIsArmed = armed && Watcher::current;
  update(false);
}

void forEachRunningFrame(llvm::function_ref<bool(Frame)> visit) {
  _PyInterpreterFrame *raw = currentFrame(PyThreadState_Get());
  // From 3.12 the frames that the interpreter makes for itself count as incomplete.
  while (raw && (_PyFrame_IsIncomplete(raw) || visit(Frame(raw)))) raw = raw->previous;
}

CodeSlot::CodeSlot(freefunc release) : index(PyUnstable_Eval_RequestCodeExtraIndex(release)) {
  if (index < 0) throw std::runtime_error("code objects have no free slot");
}

void *CodeSlot::get(PyCodeObject *code) const {
  void *value = nullptr;
  PyUnstable_Code_GetExtra(asObject(code), index, &value);
  return value;
}

void CodeSlot::set(PyCodeObject *code, void *value) const {
  check(PyUnstable_Code_SetExtra(asObject(code), index, value));
}

} // namespace sot
