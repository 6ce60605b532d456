// What the global switch needs from the interpreter.
#pragma once

#include "opcode/cpython/hook.h"

namespace sot {

/// Sends the frames of all threads that do not listen to `watcher`, or to none. Unlike a listener,
/// a watcher never displaces another translator's hook, and gets no frame while that is in force.
void setWatcher(FrameListener *watcher);
/// Installs the hook for the watcher's sake, or lets it go.
void armWatcher(bool armed);

/// Visits this thread's running frames from the innermost, until `visit` returns false.
void forEachRunningFrame(llvm::function_ref<bool(Frame)> visit);

/// A pointer in every code object, which is null at first and is released with the code.
class CodeSlot {
public:
  explicit CodeSlot(freefunc release);
  void *get(PyCodeObject *code) const;
  void set(PyCodeObject *code, void *value) const;

private:
  Py_ssize_t index;
};

} // namespace sot
