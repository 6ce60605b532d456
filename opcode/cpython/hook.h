// The PEP 523 hook. It is installed only while some thread listens or the watcher is armed. Frames
// that neither takes pass through it to whichever evaluator was there before.
#pragma once

#include "opcode/cpython/frame.h"

namespace sot {

class FrameListener {
public:
  /// Runs the frame in CPython's place. Returns a new reference, or null with an exception set.
  virtual PyObject *onFrame(Frame frame, bool throwing) noexcept = 0;

protected:
  ~FrameListener() = default;
};

/// Sends this thread's new frames to a listener, or to none. Returns the previous one.
FrameListener *listen(FrameListener *listener);

FrameListener *currentListener();

class ListenScope : NonCopyable {
public:
  explicit ListenScope(FrameListener *listener) : previous(listen(listener)) {}
  ~ListenScope() { listen(previous); }

private:
  FrameListener *previous;
};

/// Python code called in this scope runs in CPython.
class Unobserved : ListenScope {
public:
  Unobserved() : ListenScope(nullptr) {}
};

} // namespace sot
