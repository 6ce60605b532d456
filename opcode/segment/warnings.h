// A replay has no frames, yet a warning must come once, from the line and module of its call. So
// a step that can be run again fails where it would warn, and Python runs it. Any other step runs
// beneath a frame that stands for its line.
#pragma once

#include "opcode/segment/segment.h"

namespace sot {

/// Makes NumPy raise for floating-point errors, which it may report from its own Python frames.
class FloatErrorsRaise : NonCopyable {
public:
  ~FloatErrorsRaise() { stop(); }

  void prepareFor(const Step &step);
  void stop();

private:
  PyObject *variable = nullptr;
  Object token;
};

/// A shadow frame for the warnings of a frame's code. It keeps no short-lived globals alive.
/// With `globalsVary`, it stands for the globals of whichever frame it is put above.
Object frameThatIssuesWarnings(Frame running, bool globalsVary);
/// A shadow frame that makes each warning which names it raise instead.
PyObject *frameThatStopsWarnings();
/// Whether the pending exception stands for such a warning.
bool isStoppedWarning();

/// Tells whether a warning names the running frame. The warning is issued as usual.
class WarningWatch {
public:
  WarningWatch(Frame running, const Instruction &instruction);
  bool hasWarned() const;

private:
  Object trap, shadow;
  ShadowScope scope;
};

} // namespace sot
