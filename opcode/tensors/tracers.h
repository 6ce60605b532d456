// Other tracers, such as Dynamo and FX. Beneath one, a translated callable only calls what it
// wraps.
#pragma once

#include "opcode/cpython/hook.h"

namespace sot {

/// Whether another translator receives every new frame.
bool isHookTaken();

/// Whether a framework is recording this thread's calls without such a hook. It runs Python.
bool isFrameworkTracing();

/// Python code called in this scope runs in CPython, unseen by another translator's hook.
class Hidden final : FrameListener {
public:
  PyObject *onFrame(Frame frame, bool throwing) noexcept override {
    return frame.evaluate(throwing);
  }

private:
  ListenScope scope{this};
};

} // namespace sot
