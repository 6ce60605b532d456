// A frame that runs nothing, and stands on the stack for those who look at their caller.
#pragma once

#include "opcode/cpython/frame.h"

namespace sot {

Object makeShadowFrame(PyCodeObject *code, PyObject *globals);

/// Makes a frame from `makeShadowFrame` the thread's current one, or a copy if it is in use.
class ShadowScope : NonCopyable {
public:
  enum Position : uint8_t { AboveCurrent, InsteadOfCurrent };

  ShadowScope(PyObject *shadow, const Instruction *instruction, Position position = AboveCurrent);
  ~ShadowScope();

private:
  _PyInterpreterFrame *raw, *covered;
};

} // namespace sot
