#include "graph/runtime/cuda/enqueue.h"

#include "graph/runtime/argument_value.h"
#include "graph/runtime/cuda/driver.h"
#include "graph/runtime/cuda/kernel.h"
#include "graph/runtime/cuda/timer.h"
#include "graph/runtime/small_buffer.h"

#include <algorithm>

namespace sot::graph::cuda {
namespace {

class Submission {
public:
  Submission(const Program &program, const int64_t *sizes, const Arguments &arguments)
      : program_(program), sizes_(sizes), arguments_(arguments), queue_(*arguments.queue),
        stream_(static_cast<CUstream_st *>(queue_.stream)) {}

  bool run() const {
    const std::vector<Launch> &launches = program_.table.launches;
    if (std::ranges::any_of(launches,
                            [&](const Launch &each) { return blocksOf(each) > INT32_MAX; }))
      return false;
    const CurrentDevice current(queue_.device);
    // Loading may fail, so all of it comes before the first write.
    SmallBuffer functions(launches.size());
    for (size_t position = 0; position < launches.size(); ++position)
      functions.data()[position] =
          blocksOf(launches[position]) > 0 ? addressOf(choose(launches[position])) : 0;

    Timer *timer = queue_.timer && !isCapturing() ? queue_.timer : nullptr;
    if (timer) timer->mark(stream_);
    bool hasLaunched = false;
    try {
      for (size_t position = 0; position < launches.size(); ++position) {
        if (const int64_t function = functions.data()[position]) {
          hasLaunched = true;
          launch(launches[position], reinterpret_cast<CUfunc_st *>(function));
        }
        if (timer) timer->mark(stream_);
      }
    } catch (DriverError &error) {
      error.followsLaunch = hasLaunched;
      throw;
    }
    return true;
  }

private:
  using Launch = LaunchTable::Launch;

  int64_t blocksOf(const Launch &launch) const { return sizes_[launch.extent]; }
  const Kernel &kernelOf(const Launch &launch) const { return *program_.code[launch.code]->cuda; }
  int64_t parameter(const Launch &launch, size_t number) const {
    return valueOf(launch.arguments[number], sizes_, arguments_, queue_.arena);
  }

  CUfunc_st *choose(const Launch &launch) const {
    const Kernel &kernel = kernelOf(launch);
    bool fits = std::ranges::all_of(launch.fastIfZero, [&](auto id) { return sizes_[id] == 0; });
    for (size_t number = 0; number < kernel.alignments.size(); ++number)
      fits &= (parameter(launch, number) & (kernel.alignments[number] - 1)) == 0;
    return (fits ? kernel.fast : kernel.general)->on(queue_.device);
  }

  bool isCapturing() const {
    int status = 0;
    check(driver().cuStreamIsCapturing(stream_, &status), "cuStreamIsCapturing");
    return status != 0;
  }

  /// The driver copies the parameters, also into a graph that it captures.
  void launch(const Launch &launch, CUfunc_st *function) const {
    int64_t values[kMaxParameters];
    void *addresses[kMaxParameters];
    for (size_t number = 0; number < launch.arguments.size(); ++number) {
      values[number] = parameter(launch, number);
      addresses[number] = &values[number];
    }
    check(driver().cuLaunchKernel(function, static_cast<unsigned>(blocksOf(launch)), 1, 1,
                                  kernelOf(launch).threads, 1, 1, 0, stream_, addresses, nullptr),
          "cuLaunchKernel");
  }

  const Program &program_;
  const int64_t *sizes_;
  const Arguments &arguments_;
  const Queue &queue_;
  CUstream_st *stream_;
};

} // namespace

bool enqueue(const Program &program, const int64_t *sizes, const Arguments &arguments) {
  if (!arguments.queue) throw std::invalid_argument("a CUDA program needs a queue");
  if (!arguments.queue->arena && sizes[program.table.slotBytes] > 0)
    throw std::invalid_argument("this CUDA program needs an arena");
  return Submission(program, sizes, arguments).run();
}

} // namespace sot::graph::cuda
