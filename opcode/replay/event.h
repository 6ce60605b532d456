// What went wrong in a translated call, and where.
#pragma once

#include "opcode/cpython/python.h"
#include "opcode/segment/reason.h"

#include <vector>

namespace sot {

struct Event {
  enum Kind : uint8_t { Break, Fallback, Retranslation };
  struct Place {
    Object code;
    int line = 0;
  };
  Kind kind = Break;
  Reason reason;
  std::vector<Place> stack; ///< The innermost frame comes last.

  /// Adds the first line of `code` to the stack, unless it is null.
  void enter(PyCodeObject *code) {
    if (code) stack.push_back({share(code), code->co_firstlineno});
  }
  /// `(kind, category, detail, [(code, line), ...])`
  Object toPython() const;
  /// What is raised where the event is forbidden.
  Object toError() const;
};

/// The code that a user thinks of as that of a callable, such as a module's `forward`; or null.
PyCodeObject *subjectOf(PyObject *callable);

} // namespace sot
