// Regions of CUDA tensors: which steps they take, and how their code gets onto a stream. The host
// never reads their memory, and never waits for them.
#pragma once

#include "graph/compile.h"
#include "graph/runtime/cuda/timer.h"
#include "opcode/segment/segment.h"

namespace sot {

/// Unless null, hears of every run on a device, which may not have begun yet.
inline void (*deviceObserver)(const graph::Executable &code,
                              std::unique_ptr<graph::cuda::Timer> timer,
                              llvm::ArrayRef<int64_t> symbols) = nullptr;

/// The first CUDA device among those of a step's arguments and results.
std::optional<int> cudaDeviceOf(const Step &step, const Segment &segment);
/// Declines a step unless all its tensors are on that device, but for floats of rank 0 that it
/// reads on the host. Those are passed by value, so they can be no part of an autograd node.
void needOneDevice(const Step &step, const Segment &segment, int device, bool isDifferentiable);
/// Declines unless kernels can run there. This loads the driver.
void needUsableDevice(int device);
/// The value of such a tensor of rank 0.
std::optional<double> readHostScalar(PyObject *tensor);

/// As `graph::compile`, but it declines what the back end refuses.
std::unique_ptr<graph::Executable> compileForCuda(graph::Graph graph, size_t maxKernels = SIZE_MAX);

/// One run of some code, with its temporaries.
class CudaRun {
public:
  /// Calls the framework's allocator, which may raise, or let other threads in.
  CudaRun(const Framework &framework, const graph::Executable &code, int device,
          llvm::ArrayRef<int64_t> symbols);

  /// Puts the code on the framework's current stream. Gives null, or why nothing was launched.
  /// Throws `graph::cuda::DriverError` if that is too late.
  const char *enqueue(graph::Arguments arguments, bool keepsGil = false) const;

private:
  const Framework &framework;
  const graph::Executable &code;
  int device;
  Object arena;
  void *arenaData = nullptr;
};

} // namespace sot
