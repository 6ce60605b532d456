// The driver's functions over host fibers. A launch runs at once and returns its own fault, where a
// device would report that from a later call, and for good.

#include "graph/runtime/cuda/driver.h"

#include "tests/fibers/control.h"
#include "tests/fibers/ptx.h"

#include <chrono>
#include <mutex>
#include <optional>
#include <utility>

using sot::fibers::Fault;
namespace cuda = sot::graph::cuda;

struct CUctx_st {
  int device;
};
struct CUfunc_st {
  const sot::fibers::Kernel *kernel;
  CUctx_st *context;
};
struct CUmod_st {
  sot::fibers::Module code;
  CUctx_st *context;
  std::deque<CUfunc_st> functions;
};
struct CUevent_st {
  std::chrono::steady_clock::time_point time;
};

namespace {

struct Launch {
  const sot::fibers::Kernel *kernel;
  unsigned blocks, threads;
  std::vector<uint64_t> parameters;
};

struct State {
  std::mutex mutex;
  CUctx_st contexts[3] = {{0}, {1}, {2}};
  std::deque<CUmod_st> modules;
  sot::fibers::Settings settings;
  int64_t launches = 0;
  int lastDevice = -1;
  void *lastStream = nullptr;
  std::optional<void *> capturing;
  std::vector<Launch> captured;
};
State &state = *new State;

thread_local std::vector<CUctx_st *> contextStack;
thread_local std::string lastFault;
thread_local int captureMode = 0;

template <typename Body> int attempt(Body body) try {
  const std::lock_guard lock(state.mutex);
  body();
  return 0;
} catch (const Fault &fault) {
  lastFault = fault.what();
  return fault.code;
}

void require(bool holds, Fault::Code code, const char *why) {
  if (!holds) throw Fault(code, why);
}

CUctx_st *currentContext() {
  require(!contextStack.empty(), Fault::InvalidContext, "no context is current");
  return contextStack.back();
}

void requireSafeForCapture() {
  require(!state.capturing || captureMode == cuda::kRelaxedCapture, Fault::CaptureUnsupported,
          "a stream is being captured");
}

void perform(const Launch &launch) {
  run(*launch.kernel, launch.blocks, launch.threads, launch.parameters.data(), state.settings);
}

} // namespace

extern "C" {
#pragma GCC visibility push(default)
// A definition below with another signature does not compile.
#define SOT_DECLARE(name, parameters) int name parameters;
SOT_CUDA_FUNCTIONS(SOT_DECLARE)
#undef SOT_DECLARE
#pragma GCC visibility pop

int cuInit(unsigned) { return 0; }

int cuGetErrorName(int code, const char **name) {
  static const std::map<int, const char *> names = {
      {Fault::InvalidValue, "CUDA_ERROR_INVALID_VALUE"},
      {Fault::InvalidDevice, "CUDA_ERROR_INVALID_DEVICE"},
      {Fault::InvalidContext, "CUDA_ERROR_INVALID_CONTEXT"},
      {Fault::InvalidPtx, "CUDA_ERROR_INVALID_PTX"},
      {Fault::NotFound, "CUDA_ERROR_NOT_FOUND"},
      {Fault::IllegalAddress, "CUDA_ERROR_ILLEGAL_ADDRESS"},
      {Fault::Assert, "CUDA_ERROR_ASSERT"},
      {Fault::MisalignedAddress, "CUDA_ERROR_MISALIGNED_ADDRESS"},
      {Fault::LaunchFailed, "CUDA_ERROR_LAUNCH_FAILED"},
      {Fault::CaptureUnsupported, "CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED"}};
  *name = names.contains(code) ? names.at(code) : nullptr;
  return *name ? 0 : Fault::InvalidValue;
}

int cuGetErrorString(int, const char **text) {
  *text = lastFault.c_str();
  return 0;
}

int cuDeviceGet(int *handle, int ordinal) {
  return attempt([&] {
    require(ordinal >= 0 && ordinal < std::ssize(state.contexts), Fault::InvalidDevice,
            "no such device");
    *handle = ordinal;
  });
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
  constexpr int kCapabilities[][2] = {{8, 0}, {9, 0}, {7, 5}};
  return attempt([&] {
    require(attribute == cuda::kMajorCapability || attribute == cuda::kMinorCapability,
            Fault::InvalidValue, "an unknown attribute");
    *value = kCapabilities[device][attribute - cuda::kMajorCapability];
  });
}

int cuDevicePrimaryCtxRetain(CUctx_st **context, int device) {
  *context = &state.contexts[device];
  return attempt(requireSafeForCapture);
}

int cuCtxGetCurrent(CUctx_st **context) {
  *context = contextStack.empty() ? nullptr : contextStack.back();
  return 0;
}

int cuCtxPushCurrent_v2(CUctx_st *context) {
  contextStack.push_back(context);
  return 0;
}

int cuCtxPopCurrent_v2(CUctx_st **context) {
  return attempt([&] {
    *context = currentContext();
    contextStack.pop_back();
  });
}

int cuModuleLoadDataEx(CUmod_st **module, const void *image, unsigned, int *, void **) {
  return attempt([&] {
    requireSafeForCapture();
    *module = &state.modules.emplace_back(
        CUmod_st{sot::fibers::parse(static_cast<const char *>(image)), currentContext()});
  });
}

int cuModuleGetFunction(CUfunc_st **function, CUmod_st *module, const char *name) {
  return attempt([&] {
    requireSafeForCapture();
    require(module->code.kernels.contains(name), Fault::NotFound, "no such kernel");
    *function =
        &module->functions.emplace_back(CUfunc_st{&module->code.kernels[name], module->context});
  });
}

int cuLaunchKernel(CUfunc_st *function, unsigned blocks, unsigned blocksDown, unsigned blocksDeep,
                   unsigned threads, unsigned threadsDown, unsigned threadsDeep,
                   unsigned sharedBytes, CUstream_st *stream, void **parameters, void **extra) {
  return attempt([&] {
    require(blocksDown * blocksDeep * threadsDown * threadsDeep == 1 && sharedBytes == 0 && !extra,
            Fault::InvalidValue, "a launch that fibers cannot run");
    require(function->context == currentContext(), Fault::InvalidContext,
            "another context's kernel");
    Launch launch{function->kernel, blocks, threads};
    for (size_t number = 0; number < function->kernel->parameters; ++number)
      launch.parameters.push_back(*static_cast<const uint64_t *>(parameters[number]));
    ++state.launches;
    state.lastDevice = function->context->device;
    state.lastStream = stream;
    if (state.capturing == stream)
      state.captured.push_back(std::move(launch));
    else
      perform(launch);
  });
}

int cuStreamIsCapturing(CUstream_st *stream, int *status) {
  return attempt([&] { *status = state.capturing == stream ? 1 : 0; });
}

int cuThreadExchangeStreamCaptureMode(int *mode) {
  std::swap(*mode, captureMode);
  return 0;
}

int cuEventCreate(CUevent_st **event, unsigned) {
  return attempt([&] {
    currentContext();
    *event = new CUevent_st;
  });
}

int cuEventRecord(CUevent_st *event, CUstream_st *stream) {
  return attempt([&] {
    require(state.capturing != stream, Fault::CaptureUnsupported, "a captured event has no time");
    event->time = std::chrono::steady_clock::now();
  });
}

int cuEventQuery(CUevent_st *) { return attempt(requireSafeForCapture); }
int cuEventSynchronize(CUevent_st *) { return attempt(requireSafeForCapture); }

int cuEventElapsedTime(float *milliseconds, CUevent_st *start, CUevent_st *end) {
  *milliseconds = std::chrono::duration<float, std::milli>(end->time - start->time).count();
  return 0;
}

int cuEventDestroy_v2(CUevent_st *event) {
  delete event;
  return 0;
}

void fibersReverse(bool isReversed) { state.settings.isReversed = isReversed; }
void fibersCountTraffic(int64_t *bytes) { state.settings.traffic = bytes; }
int64_t fibersLaunches() { return state.launches; }
int64_t fibersModules() { return std::ssize(state.modules); }
int fibersLastDevice() { return state.lastDevice; }
void *fibersLastStream() { return state.lastStream; }

void fibersBeginCapture(void *stream) {
  state.capturing = stream;
  state.captured.clear();
}

void fibersEndCapture() { state.capturing.reset(); }

int fibersReplay() {
  return attempt([] {
    for (const Launch &launch : state.captured) perform(launch);
  });
}

} // extern "C"
