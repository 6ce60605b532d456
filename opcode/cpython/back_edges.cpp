#include "opcode/cpython/internals.h"

#include "opcode/cpython/back_edges.h"
#include "opcode/cpython/loop_nest.h"
#include "opcode/cpython/opcodes.h"

#include <llvm/ADT/STLExtras.h>

#include <stdexcept>

namespace sot {

namespace {

/// The GIL protects this. The thread and the frame may be gone, so they are only compared.
struct BackEdgeWatch {
  BackEdgeListener *listener = nullptr;
  PyThreadState *thread = nullptr;
  _PyInterpreterFrame *frame = nullptr;
  PyCodeObject *code = nullptr; ///< Owned.
  const DecodedCode *decoded = nullptr;
  const LoopNest *nest = nullptr;
  int64_t events = 0, mostEvents = 0;
} watch;

/// False if the watch has had its share.
bool countEvent() {
  if (++watch.events <= watch.mostEvents) return true;
  unwatchBackEdges();
  return false;
}

/// The watched frame is about to run that unit.
bool reach(PyThreadState *thread, int unit) {
  const int index = watch.decoded->indexOfUnit[unit];
  if (!watch.nest->isHead[index] || watch.decoded->instructions[index].firstUnit != unit)
    return true;
  // The program may run on beneath the listener, and start a debugger there.
  PyThreadState_LeaveTracing(thread);
  const bool succeeded = watch.listener->onBackEdge(Frame(watch.frame), index);
  PyThreadState_EnterTracing(thread);
  return succeeded;
}

#if PY_MINOR_VERSION == 11

/// Without an object, `sys.gettrace` gives None.
void setTracing(PyThreadState *thread, bool traces) {
  if (thread->c_tracefunc != (traces ? nullptr : traceBackEdges)) return;
  PyThreadState_EnterTracing(thread);
  thread->c_tracefunc = traces ? traceBackEdges : nullptr;
  PyThreadState_LeaveTracing(thread);
}

void setEvents(PyCodeObject *, bool on) { setTracing(PyThreadState_Get(), on); }

#else

/// The one that is set aside for optimisers.
constexpr int tool = 5;
constexpr std::array monitoredEvents{PY_MONITORING_EVENT_JUMP, PY_MONITORING_EVENT_PY_START,
                                     PY_MONITORING_EVENT_PY_RETURN};
PyObject *setLocalEvents = nullptr;
std::array<PyObject *, monitoredEvents.size()> callbacks{};

PyObject *onJump(PyObject *, PyObject *const *arguments, Py_ssize_t count) {
  PyThreadState *thread = PyThreadState_Get();
  if (count != 3 || arguments[0] != asObject(watch.code) || !countEvent() ||
      thread != watch.thread || currentFrame(thread) != watch.frame)
    Py_RETURN_NONE;
  const int event = std::exchange(thread->what_event, -1);
  const bool succeeded =
      reach(thread, static_cast<int>(PyLong_AsSize_t(arguments[2]) / sizeof(_Py_CODEUNIT)));
  thread->what_event = event;
  return succeeded ? Py_NewRef(Py_None) : nullptr;
}

PyObject *onStartOrReturn(PyObject *, PyObject *const *, Py_ssize_t) {
  if (PyThreadState_Get() == watch.thread) unwatchBackEdges();
  Py_RETURN_NONE;
}

/// The tool is registered only during this call, so others neither see it nor find its number
/// taken.
void setEvents(PyCodeObject *code, bool on) {
  PyInterpreterState *interpreter = PyInterpreterState_Get();
  long events = 0;
  for (auto [event, callback] : llvm::zip(monitoredEvents, callbacks)) {
    PyObject *&installed = interpreter->monitoring_callables[tool][event];
    if (on && !installed) installed = Py_NewRef(callback);
    if (!on && installed == callback) Py_CLEAR(installed);
    if (installed == callback) events |= 1L << event;
  }
  PyObject *&name = interpreter->monitoring_tool_names[tool];
  PyObject *const owner = std::exchange(name, Py_None);
  const SavedError saved;
  Py_XDECREF(PyObject_CallFunction(setLocalEvents, "iOl", tool, code, events));
  name = owner;
}

#endif

int releaseCode(void *code) {
  Py_DECREF(asObject(code));
  return 0;
}

} // namespace

#if PY_MINOR_VERSION == 11
int traceBackEdges(PyObject *, PyFrameObject *object, int event, PyObject *) {
  PyThreadState *thread = PyThreadState_Get();
  if (thread != watch.thread) setTracing(thread, false);
  if (thread != watch.thread || !countEvent() || object->f_frame != watch.frame) return 0;
  if (event == PyTrace_CALL || event == PyTrace_RETURN) unwatchBackEdges();
  if (event != PyTrace_LINE || object->f_frame->f_code != watch.code) return 0;
  object->f_lineno = 0; // It would stand in for the line of the frame's position.
  return reach(thread, _PyInterpreterFrame_LASTI(watch.frame)) ? 0 : -1;
}
#endif

void prepareBackEdges() {
  opcodeNames();
#if PY_MINOR_VERSION >= 12
  if (setLocalEvents) return;
  auto function = [](auto *body) {
    return reinterpret_cast<PyCFunction>(reinterpret_cast<void *>(body));
  };
  static PyMethodDef jump{"on_jump", function(onJump), METH_FASTCALL, nullptr},
      other{"on_start_or_return", function(onStartOrReturn), METH_FASTCALL, nullptr};
  for (auto [event, callback] : llvm::zip(monitoredEvents, callbacks))
    callback =
        own(PyCFunction_New(event == PY_MONITORING_EVENT_JUMP ? &jump : &other, nullptr)).release();
  setLocalEvents = importObject("sys", "monitoring.set_local_events").release();
#endif
}

bool watchBackEdges(Frame frame, BackEdgeListener &listener, int64_t mostEvents) {
  unwatchBackEdges();
  PyThreadState *thread = PyThreadState_Get();
  if (isTraced() || thread->tracing) return false;
  const DecodedCode &decoded = decode(frame.code());
  const LoopNest &nest = loopNestOf(frame.code());
  watch = {&listener, thread, frame.address(), frame.code(), &decoded, &nest, 0, mostEvents};
  Py_INCREF(watch.code);
  setEvents(watch.code, true);
  return true;
}

bool isWatchLate() { return 2 * watch.events > watch.mostEvents; }

void unwatchBackEdges() {
  if (!watch.listener) return;
  const BackEdgeWatch ended = std::exchange(watch, {});
  setEvents(ended.code, false);
  ended.listener->onWatchEnded(ended.events);
  // Freeing it may call back weak references, and the caller may be an allocator.
  if (Py_REFCNT(ended.code) > 1)
    Py_DECREF(ended.code);
  else
    Py_AddPendingCall(releaseCode, ended.code);
}

void pauseBackEdges([[maybe_unused]] bool paused) {
#if PY_MINOR_VERSION == 11
  if (watch.listener && watch.thread == PyThreadState_Get()) setTracing(watch.thread, !paused);
#endif
}

// After an event, every version goes on at the unit that the frame points at.
void continueAt(Frame frame, const Instruction &instruction) {
  frame.pointAt({.unit = instruction.firstUnit});
}

void continueByReturning(Frame frame, Object result) {
  const DecodedCode &code = decode(frame.code());
  frame.drop(frame.slotCount() - code.localCount);
  auto find = [&](auto accepts) {
    return llvm::find_if(code.instructions, [&](const Instruction &instruction) {
      return instruction.op == Op::Return && accepts(instruction.object);
    });
  };
  // In 3.12 and 3.13, code that returns only constants has no opcode that takes a value.
  auto found = find([&](PyObject *constant) { return !constant || constant == result; });
  if (found == code.instructions.end())
    found = find([&](PyObject *constant) {
      return typeOf(constant) == typeOf(result) &&
             PyObject_RichCompareBool(constant, result, Py_EQ) > 0;
    });
  if (found == code.instructions.end()) throw std::logic_error("no instruction returns the result");
  if (!found->object) frame.push(std::move(result));
  continueAt(frame, *found);
}

bool continueByRaising(Frame frame) {
  Object exception = takeException();
  // An exception from the listener would go to the handler of the loop's head. But all code that
  // has handlers also has an instruction that lets an exception out past them.
  for (const Instruction &instruction : decode(frame.code()).instructions)
    if (instruction.op == Op::Reraise && instruction.handler.target < 0 && instruction.arg <= 1) {
      if (instruction.arg == 1) frame.push(frame.position());
      frame.push(std::move(exception));
      continueAt(frame, instruction);
      return true;
    }
  // CPython adds the frame to the traceback again.
  const Object traceback = Object::steal(PyException_GetTraceback(exception));
  if (auto *entry = reinterpret_cast<PyTracebackObject *>(traceback.get());
      entry && entry->tb_frame->f_frame == frame.address())
    PyException_SetTraceback(exception, entry->tb_next ? asObject(entry->tb_next) : Py_None);
  if (Object::steal(PyException_GetTraceback(exception)) == Py_None)
    Py_CLEAR(reinterpret_cast<PyBaseExceptionObject *>(exception.get())->traceback);
  restoreException(std::move(exception));
  return false;
}

} // namespace sot
