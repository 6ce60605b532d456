#pragma once

#include <cstdint>
#include <ctime>

namespace sot::graph {

/// On the clock of Python's `time.perf_counter_ns`.
inline int64_t nanoseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

} // namespace sot::graph
