// What a frame holds: its slots and its position.
#include "opcode/cpython/internals.h"

#include "opcode/cpython/frame.h"

#include <stdexcept>

namespace sot {

namespace {

#if PY_MINOR_VERSION <= 13

PyObject *borrow(PyObject *slot) { return slot; }
Object take(PyObject *slot) { return Object::steal(slot); }
PyObject *give(Object value) { return value.release(); }

int countSlots(_PyInterpreterFrame *frame) { return frame->stacktop; }
void addSlots(_PyInterpreterFrame *frame, int count) { frame->stacktop += count; }

#else

PyObject *borrow(_PyStackRef slot) {
  if (PyStackRef_IsNull(slot)) return nullptr;
  return PyStackRef_IsTaggedInt(slot) ? slotInteger(PyStackRef_UntagInt(slot))
                                      : PyStackRef_AsPyObjectBorrow(slot);
}

Object take(_PyStackRef slot) {
  if (PyStackRef_IsNull(slot) || PyStackRef_IsTaggedInt(slot)) return share(borrow(slot));
  return Object::steal(PyStackRef_AsPyObjectSteal(slot));
}

_PyStackRef give(Object value) {
  if (!value) return PyStackRef_NULL;
  if (Py_IS_TYPE(value.get(), slotIntegerType()))
    return PyStackRef_TagInt(valueOfSlotInteger(value));
  PyObject *reference = value.release();
  return PyStackRef_FromPyObjectSteal(reference);
}

int countSlots(_PyInterpreterFrame *frame) {
  return static_cast<int>(frame->stackpointer - frame->localsplus);
}
void addSlots(_PyInterpreterFrame *frame, int count) { frame->stackpointer += count; }

#endif

/// The pointer may run past the declared length of the array.
auto *slotsOf(_PyInterpreterFrame *frame) { return &frame->localsplus[0]; }

/// While an instruction runs, the frame points at it. A frame that waits to be run points at the
/// unit that is next from 3.13, and at the one before it until then.
constexpr int unitsToNext = PY_MINOR_VERSION >= 13 ? 0 : 1;

_Py_CODEUNIT *&instructionPointer(_PyInterpreterFrame *frame) {
#if PY_MINOR_VERSION <= 12
  return frame->prev_instr;
#else
  return frame->instr_ptr;
#endif
}

void requireRoom(PyCodeObject *code, int slots) {
  if (slots < code->co_nlocalsplus || slots > code->co_nlocalsplus + code->co_stacksize)
    throw std::logic_error("the value stack does not fit its frame");
}

} // namespace

#if PY_MINOR_VERSION == 11
PyObject *Frame::function() const { return asObject(raw->f_func); }
#else
PyObject *Frame::function() const { return borrow(raw->f_funcobj); }
#endif

#if PY_MINOR_VERSION <= 12
PyCodeObject *Frame::code() const { return raw->f_code; }
#else
PyCodeObject *Frame::code() const { return _PyFrame_GetCode(raw); }
#endif

PyObject *Frame::globals() const { return raw->f_globals; }
PyObject *Frame::builtins() const { return raw->f_builtins; }
PyObject *Frame::locals() const {
  return code()->co_flags & CO_OPTIMIZED ? nullptr : raw->f_locals;
}

int Frame::slotCount() const { return countSlots(raw); }
PyObject *Frame::slot(int index) const { return borrow(slotsOf(raw)[index]); }

Object Frame::exchangeSlot(int index, Object value) {
  return take(std::exchange(slotsOf(raw)[index], give(std::move(value))));
}

void Frame::push(Object value) {
  requireRoom(code(), slotCount() + 1);
  slotsOf(raw)[slotCount()] = give(std::move(value));
  addSlots(raw, 1);
}

Object Frame::pop() {
  requireRoom(code(), slotCount() - 1);
  addSlots(raw, -1);
  return take(slotsOf(raw)[slotCount()]);
}

void Frame::borrowFromVariable([[maybe_unused]] int depth) {
#if PY_MINOR_VERSION >= 14
  _PyStackRef &onStack = slotsOf(raw)[slotCount() - depth];
  for (int index = 0; index < code()->co_nlocalsplus; ++index)
    if (slot(index) == borrow(onStack)) {
      const _PyStackRef borrowed = PyStackRef_Borrow(onStack);
      take(std::exchange(onStack, borrowed));
      return;
    }
#endif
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

void Frame::makeIterators() {
#if PY_MINOR_VERSION >= 15
  for (int index = code()->co_nlocalsplus + 1; index < slotCount(); ++index) {
    if (!PyStackRef_IsTaggedInt(slotsOf(raw)[index])) continue;
    Object iterator = own(PyObject_GetIter(slot(index - 1)));
    own(PyObject_CallMethodOneArg(iterator, SOT_NAME("__setstate__"),
                                  integer(PyStackRef_UntagInt(slotsOf(raw)[index]))));
    slotsOf(raw)[index] = PyStackRef_NULL;
    exchangeSlot(index - 1, std::move(iterator));
  }
#endif
}

int Frame::runningIndex(const DecodedCode &code) const {
  return code.indexOfUnit.at(_PyInterpreterFrame_LASTI(raw));
}

int Frame::nextIndex(const DecodedCode &code) const {
  return code.indexOfUnit.at(_PyInterpreterFrame_LASTI(raw) + unitsToNext);
}

int Frame::throwIndex(const DecodedCode &code) const {
  return code.indexOfUnit.at(std::max(_PyInterpreterFrame_LASTI(raw) + unitsToNext - 1, 0));
}

void Frame::pointAt(const Instruction &instruction) {
  instructionPointer(raw) = _PyCode_CODE(code()) + instruction.unit;
}

void Frame::resumeAt(const Instruction &instruction) {
  instructionPointer(raw) = _PyCode_CODE(code()) + instruction.firstUnit - unitsToNext;
}

Object Frame::position() const {
  const int unit = _PyInterpreterFrame_LASTI(raw);
  return PY_MINOR_VERSION >= 14 ? share(slotInteger(unit)) : integer(unit);
}

void Frame::restorePosition(PyObject *position) {
  instructionPointer(raw) =
      _PyCode_CODE(code()) +
      (PyLong_Check(position) ? PyLong_AsLong(position) : valueOfSlotInteger(position));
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

} // namespace sot
