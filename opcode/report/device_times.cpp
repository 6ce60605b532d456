#include "opcode/report/device_times.h"

#include "graph/runtime/cuda/driver.h"
#include "opcode/cpython/native_thread.h"

#include <llvm/ADT/ScopeExit.h>

namespace sot {

namespace {

graph::cuda::Timer *timerIn(PyObject *capsule) {
  return static_cast<graph::cuda::Timer *>(PyCapsule_GetPointer(capsule, nullptr));
}

std::optional<std::vector<int64_t>> readMarks(const graph::cuda::Timer &timer, bool waits) try {
  if (timer.isReady()) return timer.read();
  if (!waits) return std::nullopt;
  NativeThread::enter();
  const auto takeGil =
      llvm::make_scope_exit([thread = PyEval_SaveThread()] { PyEval_RestoreThread(thread); });
  return timer.read();
} catch (const graph::cuda::DriverError &) {
  // A device's fault lasts, so the framework will raise it.
  return std::vector<int64_t>();
}

PyObject *readDeviceTimes(PyObject *capsule, PyObject *waits) {
  return catchForPython([&] {
    const auto marks = readMarks(*timerIn(capsule), waits == Py_True);
    if (!marks) return none().release();
    OwnedList times;
    for (size_t begin = 0; begin < marks->size(); begin += 2)
      times.add(integer((*marks)[begin + 1] - (*marks)[begin]));
    return makeTuple(times).release();
  });
}

} // namespace

Object deviceTimesReader(std::unique_ptr<graph::cuda::Timer> timer) {
  const Object capsule =
      own(PyCapsule_New(timer.get(), nullptr, [](PyObject *self) { delete timerIn(self); }));
  std::ignore = timer.release();
  static PyMethodDef definition{"device_times", readDeviceTimes, METH_O, nullptr};
  return own(PyCFunction_New(&definition, capsule));
}

} // namespace sot
