// A replay has no frames, yet a warning must come once, from the line and module of its call. So
// a step that can be run again fails where it would warn, and Python runs it. Any other step runs
// beneath a frame that stands for its line.
#pragma once

#include "opcode/segment/segment.h"

namespace sot {

/// NumPy's error state during a replay. What the segment itself sets takes effect only at an exit,
/// so each step and region carries those settings, and they are applied around it. A step that must
/// not warn raises instead, since NumPy may report an error from its own Python frames. Other
/// warnings that name those frames are stopped by a filter.
class ErrorScope : NonCopyable {
public:
  ~ErrorScope() { stop(); }

  void prepareFor(const Step &step);
  void applySettings(const Framework &framework, PyObject *wanted) {
    if (wanted != settings) [[unlikely]]
      changeSettings(framework, wanted);
  }
  /// Goes back to the state in which the replay began.
  void stop();

private:
  void changeSettings(const Framework &framework, PyObject *wanted);
  void reset(Object &token) const;
  void addFilter();
  void removeFilter();

  PyObject *variable = nullptr, *settings = nullptr;
  Object settingsToken, raisingToken;
  Object filters; ///< The list that holds the filter, if any does.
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
