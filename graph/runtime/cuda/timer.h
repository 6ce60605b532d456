#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

struct CUevent_st;
struct CUstream_st;

namespace sot::graph::cuda {

/// The device's times for the launches of one run, which it may reach long after `run` returns.
class Timer {
public:
  Timer() = default;
  Timer(const Timer &) = delete;
  Timer &operator=(const Timer &) = delete;
  ~Timer();

  /// Whether `read` would return at once.
  bool isReady() const;
  /// Waits for the run. For each launch, when it began and ended, in nanoseconds from the run's
  /// beginning. Empty if nothing was timed, as in a stream that is being captured.
  std::vector<int64_t> read() const;

  /// For the runtime, which marks before the first launch and after each, with the device current.
  void mark(CUstream_st *stream);

private:
  std::vector<CUevent_st *> events_;
};

} // namespace sot::graph::cuda
