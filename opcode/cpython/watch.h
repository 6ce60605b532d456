// What the global switch needs from the interpreter.
#pragma once

#include "opcode/cpython/hook.h"

namespace sot {

class Watcher : public FrameListener {
public:
  /// Gets the frames of all threads that do not listen. Unlike a listener, it never displaces
  /// another translator's hook, and gets no frame while that is in force. It must never be freed.
  static inline Watcher *current = nullptr;

  /// `resume` is given what the matching `suspend` has returned.
  virtual bool suspend() = 0;
  virtual void resume(bool wasArmed) = 0;

protected:
  ~Watcher() = default;
};

/// In this scope, the watcher leaves this thread's calls alone.
class Unwatched : NonCopyable {
public:
  ~Unwatched() {
    if (watcher) watcher->resume(wasArmed);
  }

private:
  Watcher *watcher = Watcher::current;
  bool wasArmed = watcher && watcher->suspend();
};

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
