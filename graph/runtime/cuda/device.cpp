#include "graph/runtime/cuda/device.h"

#include "graph/runtime/cuda/driver.h"

#include <atomic>

namespace sot::graph::cuda {
namespace {

constexpr int kLeastMajorCapability = 8;

void checkOrdinal(int device) {
  if (device < 0 || device >= kMaxDevices)
    throw std::runtime_error("CUDA device " + std::to_string(device) + " is out of range");
}

int handleOf(int device) {
  int handle = 0;
  check(driver().cuDeviceGet(&handle, device), "cuDeviceGet");
  return handle;
}

/// It is never released, so the modules in it stay valid.
CUctx_st *primaryContext(int device) {
  static std::atomic<CUctx_st *> contexts[kMaxDevices];
  checkOrdinal(device);
  CUctx_st *context = contexts[device];
  if (context) return context;
  const RelaxedCapture relaxed;
  check(driver().cuDevicePrimaryCtxRetain(&context, handleOf(device)), "cuDevicePrimaryCtxRetain");
  return contexts[device] = context;
}

} // namespace

std::optional<std::string> findObstacle(int device) try {
  checkOrdinal(device);
  auto attribute = [handle = handleOf(device)](int which) {
    int value = 0;
    check(driver().cuDeviceGetAttribute(&value, which, handle), "cuDeviceGetAttribute");
    return value;
  };
  const int major = attribute(kMajorCapability);
  if (major >= kLeastMajorCapability) return std::nullopt;
  return "the device has compute capability " + std::to_string(major) + "." +
         std::to_string(attribute(kMinorCapability)) + ", and kernels need 8.0";
} catch (const std::runtime_error &error) {
  return error.what();
}

CurrentDevice::CurrentDevice(int device) {
  CUctx_st *wanted = primaryContext(device), *current = nullptr;
  check(driver().cuCtxGetCurrent(&current), "cuCtxGetCurrent");
  if (current == wanted) return;
  check(driver().cuCtxPushCurrent_v2(wanted), "cuCtxPushCurrent");
  hasPushed_ = true;
}

CurrentDevice::~CurrentDevice() {
  CUctx_st *popped = nullptr;
  if (hasPushed_) driver().cuCtxPopCurrent_v2(&popped);
}

} // namespace sot::graph::cuda
