// Compiles only if the runtime's declarations of the driver agree with NVIDIA's cuda.h. The build
// leaves it out, and `tools/dev test-cuda` compiles it.

#include "graph/runtime/cuda/driver.h"

#include <cuda.h>
#include <type_traits>

namespace {

/// With int in place of each enum of that size.
template <typename T> struct Plain {
  using Type = std::conditional_t<std::is_enum_v<T> && sizeof(T) == sizeof(int), int, T>;
};
template <typename T>
  requires std::is_enum_v<T>
struct Plain<T *> {
  using Type = typename Plain<T>::Type *;
};
template <typename Result, typename... Parameters> struct Plain<Result(Parameters...)> {
  using Type = typename Plain<Result>::Type(typename Plain<Parameters>::Type...);
};

// A name that cuda.h maps to a later version is that version here, so those must agree as well.
#define SOT_COMPARE(name, parameters)                                                              \
  static_assert(std::is_same_v<Plain<decltype(name)>::Type, int parameters>, #name);
SOT_CUDA_FUNCTIONS(SOT_COMPARE)

using namespace sot::graph::cuda;
static_assert(kOutOfMemory == CUDA_ERROR_OUT_OF_MEMORY && kNotReady == CUDA_ERROR_NOT_READY &&
              kAssertionFailed == CUDA_ERROR_ASSERT);
static_assert(kMajorCapability == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR &&
              kMinorCapability == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
static_assert(kErrorLog == CU_JIT_ERROR_LOG_BUFFER &&
              kErrorLogBytes == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
static_assert(kRelaxedCapture == CU_STREAM_CAPTURE_MODE_RELAXED &&
              CU_STREAM_CAPTURE_STATUS_NONE == 0 && CU_EVENT_DEFAULT == 0 && CUDA_SUCCESS == 0);

} // namespace
