// How a frame enters and leaves its thread, and the state of the thread and of generators.
#include "opcode/cpython/internals.h"

#include "opcode/cpython/frame.h"

namespace sot {

namespace {

PyGenObject *asGenerator(PyObject *object) { return reinterpret_cast<PyGenObject *>(object); }

int &remainingDepth(PyThreadState *thread) {
#if PY_MINOR_VERSION == 11
  return thread->recursion_remaining;
#else
  return thread->py_recursion_remaining;
#endif
}

#if PY_MINOR_VERSION == 12
/// Only the evaluator can pop a frame in 3.12, so it is sent to a return outside the code.
void clearAndPop(PyThreadState *thread, _PyInterpreterFrame *raw) {
  // A function that has no stack can only return a constant.
  static _Py_CODEUNIT returns[] = {{}, {.op = {RETURN_CONST, 0}}, {.op = {RETURN_VALUE, 0}}};
  const bool hasStack = raw->f_code->co_stacksize > 0;
  if (hasStack) Frame(raw).push(none());
  _Py_CODEUNIT *const position = std::exchange(raw->prev_instr, &returns[hasStack]);
  PyFrameObject *survivor =
      raw->frame_obj && Py_REFCNT(raw->frame_obj) > 1 ? raw->frame_obj : nullptr;
  const Object keep = share(survivor);
  SavedError saved;
  // At the recursion limit this fails, but pops the frame all the same.
  Py_XDECREF(_PyEval_EvalFrameDefault(thread, raw, 0));
  if (survivor) survivor->f_frame->prev_instr = position;
}
#endif

} // namespace

Frame Frame::ofGenerator(PyObject *generator) {
  return Frame(reinterpret_cast<_PyInterpreterFrame *>(&asGenerator(generator)->gi_iframe));
}

PyObject *Frame::generator() const {
  if (raw->owner != FRAME_OWNED_BY_GENERATOR) return nullptr;
  return asObject(reinterpret_cast<char *>(raw) - offsetof(PyGenObject, gi_iframe));
}

bool Frame::link() {
  PyThreadState *thread = PyThreadState_Get();
  raw->previous = std::exchange(currentFrame(thread), raw);
#if PY_MINOR_VERSION == 11
  raw->is_entry = true;
  if (Py_EnterRecursiveCall("") == 0) return true;
  --remainingDepth(thread); // So that `unlink` need not know.
  return false;
#else
  if (remainingDepth(thread)-- <= 0 && !thread->recursion_headroom) {
    PyErr_SetString(PyExc_RecursionError, "maximum recursion depth exceeded");
    return false;
  }
  // The C stack has a limit of its own.
  const bool fits = Py_EnterRecursiveCall("") == 0;
  if (fits) Py_LeaveRecursiveCall();
  return fits;
#endif
}

void Frame::unlink() {
  PyThreadState *thread = PyThreadState_Get();
  ++remainingDepth(thread);
  currentFrame(thread) = raw->previous;
}

PyObject *Frame::finish(Object result) {
  drop(slotCount() - code()->co_nlocalsplus);
  // In 3.11 the hook's caller pops the frame.
#if PY_MINOR_VERSION == 12
  clearAndPop(PyThreadState_Get(), raw);
#elif PY_MINOR_VERSION >= 13
  _PyEval_FrameClearAndPop(PyThreadState_Get(), raw);
#endif
  return result.release();
}

PyObject *Frame::suspend(Object yielded) {
#if PY_MINOR_VERSION >= 12
  PyThreadState *thread = PyThreadState_Get();
  thread->exc_info = std::exchange(asGenerator(generator())->gi_exc_state.previous_item, nullptr);
  raw->previous = nullptr;
#endif
#if PY_MINOR_VERSION >= 13
  ++raw->instr_ptr;
#endif
#if PY_MINOR_VERSION >= 15
  reinterpret_cast<_PyThreadStateImpl *>(thread)->generator_return_kind =
      _PyThreadStateImpl::GENERATOR_YIELD;
#endif
  markSuspended(generator());
  return yielded.release();
}

PyObject *Frame::evaluate(bool throwing) {
  return _PyEval_EvalFrameDefault(PyThreadState_Get(), raw, throwing);
}

Object makeShadowFrame(PyCodeObject *code, PyObject *globals) {
  Object shadow = own(asObject(PyFrame_New(PyThreadState_Get(), code, globals, nullptr)));
  // Before its first traceable instruction, a frame is passed over.
  Frame(reinterpret_cast<PyFrameObject *>(shadow.get())->f_frame)
      .pointAt({.unit = code->_co_firsttraceable});
  return shadow;
}

ShadowScope::ShadowScope(PyObject *shadow, const Instruction *instruction, Position position) {
  const Frame given(reinterpret_cast<PyFrameObject *>(shadow)->f_frame);
  Object used =
      Py_REFCNT(shadow) == 1 ? share(shadow) : makeShadowFrame(given.code(), given.globals());
  auto *object = reinterpret_cast<PyFrameObject *>(used.release());
  raw = object->f_frame;
  raw->frame_obj = object;
  if (instruction) Frame(raw).pointAt(*instruction);
  covered = std::exchange(currentFrame(PyThreadState_Get()), raw);
  raw->previous = position == InsteadOfCurrent ? covered->previous : covered;
}

ShadowScope::~ShadowScope() {
  currentFrame(PyThreadState_Get()) = covered;
  raw->previous = nullptr;
  Py_DECREF(std::exchange(raw->frame_obj, nullptr));
}

GeneratorState generatorState(PyObject *generator) {
  switch (asGenerator(generator)->gi_frame_state) {
  case FRAME_CREATED: return GeneratorState::Created;
#if PY_MINOR_VERSION >= 13
  case FRAME_SUSPENDED_YIELD_FROM:
#endif
  case FRAME_SUSPENDED: return GeneratorState::Suspended;
  case FRAME_EXECUTING: return GeneratorState::Running;
  default: return GeneratorState::Finished;
  }
}

void markSuspended(PyObject *generator) {
  asGenerator(generator)->gi_frame_state = FRAME_SUSPENDED;
#if PY_MINOR_VERSION >= 13
  const Frame frame = Frame::ofGenerator(generator);
  const DecodedCode &code = decode(frame.code());
  if (code.instructions[frame.throwIndex(code)].flag)
    asGenerator(generator)->gi_frame_state = FRAME_SUSPENDED_YIELD_FROM;
#endif
}

Object exchangeHandledException(Object exception) {
  // From 3.13 only null means that there is none.
  PyObject *previous = std::exchange(PyThreadState_Get()->exc_info->exc_value,
                                     exception == Py_None ? nullptr : exception.release());
  return previous ? Object::steal(previous) : none();
}

int recursionRemaining() { return remainingDepth(PyThreadState_Get()); }

bool isTraced() {
  PyThreadState *thread = PyThreadState_Get();
#if PY_MINOR_VERSION >= 12
  // A tool of `sys.monitoring` may watch single code objects, so being registered is enough.
  for (const PyObject *tool : thread->interp->monitoring_tool_names)
    if (tool) return true;
#else
  if (thread->c_tracefunc == traceBackEdges) return thread->c_profilefunc;
#endif
  return thread->c_tracefunc || thread->c_profilefunc;
}

} // namespace sot
