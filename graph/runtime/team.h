#pragma once

#include "graph/runtime/function_ref.h"

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace sot::graph {

struct OpenMp;

/// The most work between two polls for cancellation: a few milliseconds.
inline constexpr int64_t kWorkBetweenPolls = int64_t{1} << 24;

/// Whether a run's caller has given up on it. Only the calling thread asks, and the others learn.
class Cancellation {
public:
  explicit Cancellation(bool (*ask)()) : ask_(ask) {}

  bool happened() const { return happened_.load(std::memory_order_relaxed); }

  bool poll(int worker) {
    if (worker == 0 && !happened() && ask_()) happened_.store(true, std::memory_order_relaxed);
    return happened();
  }

private:
  bool (*ask_)();
  std::atomic<bool> happened_ = false;
};

/// The threads that may work on one launch, each with its own scratch memory.
struct Team {
  int threads;
  std::byte *memory;
  int64_t scratchBytes;
  /// The floating-point exceptions that fail the run.
  unsigned traps;
  const OpenMp *openMp = nullptr;
  /// Null unless the launch may be left unfinished. It is then polled at least `polls` times.
  Cancellation *cancellation = nullptr;
  int64_t polls = 1;

  std::byte *scratch(int worker) const { return memory + scratchBytes * worker; }

  /// As `parallelFor`, but skips the ranges that follow a cancellation. Tells whether all ranges
  /// succeeded, and no other thread raised a trap.
  bool share(int64_t count, int64_t mostAtOnce,
             FunctionRef<bool(int64_t begin, int64_t end, int worker)> task) const;
};

} // namespace sot::graph
