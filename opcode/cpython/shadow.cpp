#include "opcode/cpython/internals.h"

#include "opcode/cpython/shadow.h"

namespace sot {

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

} // namespace sot
