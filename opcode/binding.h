// Binds a call's arguments to a function's parameters, without making a frame.
#pragma once

#include "opcode/python.h"

namespace sot {

/// The first locals of the frame that a call would begin.
class BoundArguments {
public:
  /// False if the callable is no plain Python function or method, or if the call would raise.
  bool bind(PyObject *callable, Arguments arguments);

  PyObject *function = nullptr;
  Objects locals;

private:
  bool bindEach(PyCodeObject *code, PyObject *self, Arguments arguments);
  bool bindKeyword(PyCodeObject *code, PyObject *name, PyObject *value);
  bool bindDefaults(PyCodeObject *code);

  ObjectList slots;
  Object extraPositional, extraKeywords;
  /// The function may be given other defaults during the call.
  OwnedList defaults;
};

} // namespace sot
