// Whether anything but this thread's own program has run, or is waiting to.
#pragma once

#include <cstdint>

namespace sot {

/// Changes whenever the GIL passes from one thread to another.
uint64_t threadSwitches();
bool hasOtherThreads();
/// Lets a thread that has asked for the GIL have its turn.
void yieldToThreads();

/// Tells whether this thread has entered a Python function: only then can a signal handler or a
/// finaliser have run. It marks the memory that the next frame would take.
class FrameCanary {
public:
  void place();
  bool isDisturbed() const { return !mark || *mark != this; }

private:
  const void **mark = nullptr;
};

/// Whether a signal waits for this thread to run its handler. Needs no GIL.
bool signalsPending();
/// False if one of them has raised.
bool runSignalHandlers();

} // namespace sot
