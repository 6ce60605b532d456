// Small things that instructions do with the value stack.
#pragma once

#include "opcode/cpython/frame.h"

namespace sot {

/// The top `count` values, the deepest first.
inline ObjectList topOf(Frame frame, int count) {
  ObjectList values;
  for (int depth = count; depth > 0; --depth) values.push_back(frame.peek(depth));
  return values;
}

inline void replace(Frame frame, int inputs, Object value) {
  frame.drop(inputs);
  frame.push(std::move(value));
}

/// Fills the two slots of a call.
inline void pushCallable(Frame frame, Object callable) {
  if (!nullIsAboveCallable) frame.push({});
  frame.push(std::move(callable));
  if (nullIsAboveCallable) frame.push({});
}

inline bool isIterable(PyObject *object) {
  return Py_TYPE(object)->tp_iter || PySequence_Check(object);
}

} // namespace sot
