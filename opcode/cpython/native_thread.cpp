#include "opcode/cpython/native_thread.h"

#include <algorithm>
#include <unistd.h>

// NOLINTBEGIN(bugprone-reserved-identifier): glibc exports these, as the LSB demands.
extern "C" void _pthread_cleanup_push(_pthread_cleanup_buffer *, void (*)(void *), void *);
extern "C" void _pthread_cleanup_pop(_pthread_cleanup_buffer *, int);
// NOLINTEND(bugprone-reserved-identifier)

namespace sot {

namespace {

/// Before 3.14, CPython ends a daemon thread that wants the GIL during shutdown by unwinding it.
/// That would run our destructors without the GIL, so the thread sleeps instead, as from 3.14 on.
void parkDuringShutdown(void *) {
  if (Py_IsInitialized()) return;
  for (;;) pause();
}

} // namespace

NativeThread::NativeThread() : parking(std::make_unique<_pthread_cleanup_buffer>()) {
  // glibc runs a handler whose buffer is not on the stack before it unwinds any frame.
  _pthread_cleanup_push(parking.get(), parkDuringShutdown, nullptr);

  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return;
  void *lowest = nullptr;
  size_t size = 0;
  pthread_attr_getstack(&attributes, &lowest, &size);
  pthread_attr_destroy(&attributes);
  stackEnd = reinterpret_cast<uintptr_t>(lowest);
  // Most of the stack is left to a deep recursion, which needs far less of it in CPython.
  ample = std::max<size_t>(size / 4 * 3, size_t{512} << 10);
  little = size / 16;
}

NativeThread::~NativeThread() { _pthread_cleanup_pop(parking.get(), 0); }

const NativeThread &NativeThread::enter() {
  thread_local const NativeThread thread;
  return thread;
}

} // namespace sot
