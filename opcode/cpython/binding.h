// Binds a call's arguments to a function's parameters, without making a frame.
#pragma once

#include "opcode/cpython/skip.h"

namespace sot {

/// Whether a frame of the callable would begin with exactly these arguments as its first locals.
inline bool bindsDirectly(PyObject *callable, Arguments arguments) {
  if (!PyFunction_Check(callable) || arguments.names) return false;
  PyCodeObject *code = codeOfFunction(callable);
  return !(code->co_flags & (CO_VARARGS | CO_VARKEYWORDS)) && !makesGenerator(code) &&
         code->co_kwonlyargcount == 0 && code->co_argcount == std::ssize(arguments.values);
}

/// The default value of a parameter, or null.
PyObject *defaultOf(PyObject *function, int parameter);

/// The first locals of the frame that any other call would begin.
class BoundArguments {
public:
  /// False if the callable is no plain Python function or method, or if the call would raise.
  bool bind(PyObject *callable, Arguments arguments);

  PyObject *function = nullptr;
  ObjectList slots;

private:
  bool bindKeyword(PyCodeObject *code, PyObject *name, PyObject *value);
  bool bindDefaults();

  Object extraPositional, extraKeywords;
  /// The function may be given other defaults during the call.
  OwnedList defaults;
};

} // namespace sot
