#pragma once

#include "graph/runtime/executable.h"

namespace sot::graph::cuda {

class Timer;

/// Where a run goes. All addresses in its Arguments are then the device's.
struct Queue {
  int device = 0;
  /// A CUstream or cudaStream_t of that device; null is its legacy default stream.
  void *stream = nullptr;
  /// `Executable::arenaBytes` of the device's memory, best aligned to 16 bytes. An allocator that
  /// orders its blocks by this stream may have it back as soon as `run` returns.
  void *arena = nullptr;
  /// Null, or a new one.
  Timer *timer = nullptr;
};

/// `Executable::run` for a CUDA program, given the values of its table's sizes.
bool enqueue(const Program &program, const int64_t *sizes, const Arguments &arguments);

} // namespace sot::graph::cuda
