#pragma once

#include <cstdint>
#include <ctime>

namespace sot::graph {

/// By default on the clock of Python's `time.perf_counter_ns`.
inline int64_t nanoseconds(clockid_t clock = CLOCK_MONOTONIC) {
  timespec now{};
  clock_gettime(clock, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

} // namespace sot::graph
