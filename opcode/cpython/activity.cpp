#include "opcode/cpython/internals.h"

#include "opcode/cpython/activity.h"
#include "opcode/cpython/native_thread.h"

namespace sot {

uint64_t threadSwitches() {
#if PY_MINOR_VERSION == 11
  return _PyRuntime.ceval.gil.switch_number;
#else
  return _PyRuntime.interpreters.main->ceval.gil->switch_number;
#endif
}

bool hasOtherThreads() {
  const PyThreadState *thread = PyThreadState_Get();
  return thread->prev || thread->next;
}

void yieldToThreads() {
  NativeThread::enter();
  PyEval_RestoreThread(PyEval_SaveThread());
}

void FrameCanary::place() {
  // A frame that does not fit goes into a new chunk.
  constexpr ptrdiff_t largeFrame = 128;
  const PyThreadState *thread = PyThreadState_Get();
  mark = thread->datastack_limit - thread->datastack_top < largeFrame
             ? nullptr
             : const_cast<const void **>(reinterpret_cast<void **>(thread->datastack_top));
  if (mark) *mark = this;
}

bool signalsPending() {
#if PY_MINOR_VERSION == 11
  const int *flag = &_PyRuntime.ceval.signals_pending._value;
#elif PY_MINOR_VERSION == 12
  const int *flag = &_PyRuntime.signals.is_tripped._value;
#else
  const int *flag = &_PyRuntime.signals.is_tripped;
#endif
  return __atomic_load_n(flag, __ATOMIC_RELAXED) &&
         PyThread_get_thread_ident() == _PyRuntime.main_thread;
}

// PyErr_CheckSignals would leave the flag of 3.11 set.
bool runSignalHandlers() { return Py_MakePendingCalls() == 0; }

} // namespace sot
