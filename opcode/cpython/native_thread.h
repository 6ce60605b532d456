// What the engine knows of a thread that has entered it, beneath Python's own thread state.
#pragma once

#include "opcode/cpython/python.h"

#include <memory>
#include <pthread.h>

namespace sot {

enum class StackRoom : uint8_t {
  Ample,  ///< Enough to record, to replay and to compile.
  Little, ///< Calls must run in CPython, whose frames take none.
  None,
};

class NativeThread : NonCopyable {
public:
  /// The first call also makes the thread safe to end, so it must precede any release of the GIL.
  static const NativeThread &enter();
  ~NativeThread();

  StackRoom stackRoom() const {
    // On a stack that is not the thread's own, such as a fiber's, this is huge.
    const uintptr_t left = reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) - stackEnd;
    if (left >= ample) return StackRoom::Ample;
    return left >= little ? StackRoom::Little : StackRoom::None;
  }

private:
  NativeThread();

  uintptr_t stackEnd = 0, ample = 0, little = 0;
  std::unique_ptr<_pthread_cleanup_buffer> parking;
};

/// How reports word the lack of ample room.
inline constexpr const char *stackLimit =
    "the thread has used a quarter of its C stack, or has under 512 KiB left";

} // namespace sot
