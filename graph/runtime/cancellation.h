#pragma once

#include <atomic>
#include <cstdint>

namespace sot::graph {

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

} // namespace sot::graph
