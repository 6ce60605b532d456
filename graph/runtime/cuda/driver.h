// The part of CUDA's driver API that launches need. It is declared here so that building needs no
// toolkit; `tools/dev test-cuda` compares it with cuda.h.
#pragma once

#include <stdexcept>

struct CUctx_st;
struct CUevent_st;
struct CUfunc_st;
struct CUmod_st;
struct CUstream_st;

/// X(symbol, parameters). Each returns a CUresult, and an int stands for each enum.
// clang-format off
#define SOT_CUDA_FUNCTIONS(X)                                                                      \
  X(cuInit, (unsigned))                                                                            \
  X(cuGetErrorName, (int, const char **))                                                          \
  X(cuGetErrorString, (int, const char **))                                                        \
  X(cuDeviceGet, (int *, int))                                                                     \
  X(cuDeviceGetAttribute, (int *, int, int))                                                       \
  X(cuDevicePrimaryCtxRetain, (CUctx_st **, int))                                                  \
  X(cuCtxGetCurrent, (CUctx_st **))                                                                \
  X(cuCtxPushCurrent_v2, (CUctx_st *))                                                             \
  X(cuCtxPopCurrent_v2, (CUctx_st **))                                                             \
  X(cuModuleLoadDataEx, (CUmod_st **, const void *, unsigned, int *, void **))                     \
  X(cuModuleGetFunction, (CUfunc_st **, CUmod_st *, const char *))                                 \
  X(cuLaunchKernel, (CUfunc_st *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,      \
                     unsigned, CUstream_st *, void **, void **))                                   \
  X(cuStreamIsCapturing, (CUstream_st *, int *))                                                   \
  X(cuThreadExchangeStreamCaptureMode, (int *))                                                    \
  X(cuEventCreate, (CUevent_st **, unsigned))                                                      \
  X(cuEventRecord, (CUevent_st *, CUstream_st *))                                                  \
  X(cuEventQuery, (CUevent_st *))                                                                  \
  X(cuEventSynchronize, (CUevent_st *))                                                            \
  X(cuEventElapsedTime, (float *, CUevent_st *, CUevent_st *))                                     \
  X(cuEventDestroy_v2, (CUevent_st *))
// clang-format on

namespace sot::graph::cuda {

inline constexpr int kOutOfMemory = 2, kNotReady = 600, kAssertionFailed = 710;
inline constexpr int kMajorCapability = 75, kMinorCapability = 76;
inline constexpr int kErrorLog = 5, kErrorLogBytes = 6;
inline constexpr int kRelaxedCapture = 2;

struct Driver {
#define SOT_CUDA_MEMBER(name, parameters) int(*name) parameters;
  SOT_CUDA_FUNCTIONS(SOT_CUDA_MEMBER)
#undef SOT_CUDA_MEMBER
};

/// The first call loads libcuda.so.1. Throws std::runtime_error if that cannot be used.
const Driver &driver();

/// Its message names the call and the error, as in "cuLaunchKernel: CUDA_ERROR_ASSERT: ...".
struct DriverError : std::runtime_error {
  DriverError(int result, const std::string &message) : runtime_error(message), code(result) {}
  /// A CUresult.
  int code;
  /// Whether the run had come to a launch by then, and so may have written its inputs.
  bool followsLaunch = false;
};

/// Throws DriverError unless the result is success.
void check(int result, const char *call);

/// Lets this thread make calls that another stream's capture would otherwise take for a mistake.
class RelaxedCapture {
public:
  RelaxedCapture() { driver().cuThreadExchangeStreamCaptureMode(&mode_); }
  RelaxedCapture(const RelaxedCapture &) = delete;
  RelaxedCapture &operator=(const RelaxedCapture &) = delete;
  ~RelaxedCapture() { driver().cuThreadExchangeStreamCaptureMode(&mode_); }

private:
  int mode_ = kRelaxedCapture;
};

} // namespace sot::graph::cuda
