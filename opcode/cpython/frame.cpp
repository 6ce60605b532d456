#include "opcode/cpython/internals.h"

#include "opcode/cpython/frame.h"

#include <stdexcept>

namespace sot {

namespace {

PyGenObject *asGenerator(PyObject *object) { return reinterpret_cast<PyGenObject *>(object); }

void requireRoom(PyCodeObject *code, int slots) {
  if (slots < code->co_nlocalsplus || slots > code->co_nlocalsplus + code->co_stacksize)
    throw std::logic_error("the value stack does not fit its frame");
}

} // namespace

Frame Frame::ofGenerator(PyObject *generator) {
  return Frame(reinterpret_cast<_PyInterpreterFrame *>(asGenerator(generator)->gi_iframe));
}

PyObject *Frame::function() const { return asObject(raw->f_func); }
PyCodeObject *Frame::code() const { return raw->f_code; }
PyObject *Frame::globals() const { return raw->f_globals; }
PyObject *Frame::builtins() const { return raw->f_builtins; }
PyObject *Frame::generator() const {
  return raw->owner == FRAME_OWNED_BY_GENERATOR ? asObject(_PyFrame_GetGenerator(raw)) : nullptr;
}

int Frame::slotCount() const { return raw->stacktop; }
PyObject *Frame::slot(int index) const { return _PyFrame_GetLocalsArray(raw)[index]; }

Object Frame::exchangeSlot(int index, Object value) {
  return Object::steal(std::exchange(_PyFrame_GetLocalsArray(raw)[index], value.release()));
}

void Frame::push(Object value) {
  requireRoom(code(), slotCount() + 1);
  _PyFrame_GetLocalsArray(raw)[raw->stacktop++] = value.release();
}

Object Frame::pop() {
  requireRoom(code(), slotCount() - 1);
  return Object::steal(_PyFrame_GetLocalsArray(raw)[--raw->stacktop]);
}

void Frame::assign(llvm::MutableArrayRef<Object> values) {
  const int count = static_cast<int>(values.size());
  requireRoom(code(), count);
  // The old values die last: a finaliser must find the frame whole.
  llvm::SmallVector<Object, 16> old;
  while (slotCount() > count) old.push_back(pop());
  for (int index = 0; index < count; ++index)
    if (index < slotCount())
      old.push_back(exchangeSlot(index, std::move(values[index])));
    else
      push(std::move(values[index]));
}

int Frame::nextIndex(const DecodedCode &code) const {
  return code.indexOfUnit.at(_PyInterpreterFrame_LASTI(raw) + 1);
}

int Frame::throwIndex(const DecodedCode &code) const {
  return code.indexOfUnit.at(std::max(_PyInterpreterFrame_LASTI(raw), 0));
}

void Frame::pointAt(const Instruction &instruction) {
  raw->prev_instr = _PyCode_CODE(code()) + instruction.unit;
}

void Frame::resumeAt(const Instruction &instruction) {
  raw->prev_instr = _PyCode_CODE(code()) + instruction.firstUnit - 1;
}

Object Frame::position() const { return integer(_PyInterpreterFrame_LASTI(raw)); }

void Frame::restorePosition(PyObject *position) {
  raw->prev_instr = _PyCode_CODE(code()) + PyLong_AsLong(position);
}

void Frame::addToTraceback() {
  if (_PyFrame_IsIncomplete(raw)) return;
  PyFrameObject *object = nullptr;
  {
    SavedError saved;
    object = PyEval_GetFrame();
  }
  if (object) PyTraceBack_Here(object);
}

bool Frame::link() {
  PyThreadState *thread = PyThreadState_Get();
  raw->is_entry = true;
  raw->previous = std::exchange(thread->cframe->current_frame, raw);
  if (Py_EnterRecursiveCall("") == 0) return true;
  --thread->recursion_remaining; // So that `unlink` need not know.
  return false;
}

void Frame::unlink() {
  Py_LeaveRecursiveCall();
  PyThreadState_Get()->cframe->current_frame = raw->previous;
}

PyObject *Frame::finish(Object result) {
  drop(slotCount() - code()->co_nlocalsplus);
  return result.release();
}

PyObject *Frame::suspend(Object yielded) {
  markSuspended(generator());
  return yielded.release();
}

PyObject *Frame::evaluate(bool throwing) {
  return _PyEval_EvalFrameDefault(PyThreadState_Get(), raw, throwing);
}

GeneratorState generatorState(PyObject *generator) {
  switch (asGenerator(generator)->gi_frame_state) {
  case FRAME_CREATED: return GeneratorState::Created;
  case FRAME_SUSPENDED: return GeneratorState::Suspended;
  case FRAME_EXECUTING: return GeneratorState::Running;
  default: return GeneratorState::Finished;
  }
}

void markSuspended(PyObject *generator) {
  asGenerator(generator)->gi_frame_state = FRAME_SUSPENDED;
}

Object exchangeHandledException(Object exception) {
  PyObject *previous = std::exchange(PyThreadState_Get()->exc_info->exc_value, exception.release());
  return previous ? Object::steal(previous) : none();
}

int recursionRemaining() { return PyThreadState_Get()->recursion_remaining; }

bool isTraced() {
  PyThreadState *thread = PyThreadState_Get();
  return thread->c_tracefunc || thread->c_profilefunc;
}

Object unsharedInteger(int64_t value) {
  Object number = integer(value);
  if (Py_REFCNT(number.get()) == 1) return number;
  PyLongObject *copy = _PyLong_New(1);
  Object result = own(asObject(copy));
  copy->ob_digit[0] = static_cast<digit>(std::abs(value));
  Py_SET_SIZE(copy, Py_SIZE(number.get()));
  return result;
}

PyObject *existingInstanceDict(PyObject *object) {
  PyObject **dict = _PyObject_GetDictPtr(object);
  return dict ? *dict : nullptr;
}

Object classDict(PyTypeObject *type) { return share(type->tp_dict); }

bool hasInstanceDict(PyTypeObject *type) {
  return type->tp_dictoffset != 0 || PyType_HasFeature(type, Py_TPFLAGS_MANAGED_DICT);
}

} // namespace sot
