#include "graph/runtime/cuda/timer.h"

#include "graph/runtime/cuda/driver.h"

#include <cmath>

namespace sot::graph::cuda {

Timer::~Timer() {
  for (CUevent_st *event : events_) driver().cuEventDestroy_v2(event);
}

void Timer::mark(CUstream_st *stream) {
  CUevent_st *event = nullptr;
  check(driver().cuEventCreate(&event, 0), "cuEventCreate");
  events_.push_back(event);
  check(driver().cuEventRecord(event, stream), "cuEventRecord");
}

bool Timer::isReady() const {
  if (events_.empty()) return true;
  const RelaxedCapture relaxed;
  const int result = driver().cuEventQuery(events_.back());
  if (result != kNotReady) check(result, "cuEventQuery");
  return result == 0;
}

std::vector<int64_t> Timer::read() const {
  std::vector<int64_t> times;
  if (events_.empty()) return times;
  const RelaxedCapture relaxed;
  check(driver().cuEventSynchronize(events_.back()), "cuEventSynchronize");
  int64_t now = 0;
  for (size_t end = 1; end < events_.size(); ++end) {
    float milliseconds = 0;
    check(driver().cuEventElapsedTime(&milliseconds, events_[end - 1], events_[end]),
          "cuEventElapsedTime");
    times.push_back(now);
    times.push_back(now += std::llround(milliseconds * 1e6));
  }
  return times;
}

} // namespace sot::graph::cuda
