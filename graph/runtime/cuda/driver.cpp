#include "graph/runtime/cuda/driver.h"

#include <dlfcn.h>
#include <string>

namespace sot::graph::cuda {
namespace {

[[noreturn]] void fail(const Driver &api, int result, const char *call) {
  const char *name = nullptr, *meaning = nullptr;
  api.cuGetErrorName(result, &name);
  api.cuGetErrorString(result, &meaning);
  throw DriverError(result, call + (": " + (name ? name : "error " + std::to_string(result))) +
                                (meaning ? std::string(": ") + meaning : ""));
}

Driver loadDriver() {
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library) throw std::runtime_error(std::string("no CUDA driver: ") + dlerror());
  auto find = [&](const std::string &name) {
    void *address = dlsym(library, name.c_str());
    return address ? address : throw std::runtime_error("the CUDA driver lacks " + name);
  };
  Driver api{};
#define SOT_CUDA_FIND(name, parameters)                                                            \
  api.name = reinterpret_cast<decltype(api.name)>(find(#name));
  SOT_CUDA_FUNCTIONS(SOT_CUDA_FIND)
#undef SOT_CUDA_FIND
  if (const int result = api.cuInit(0)) fail(api, result, "cuInit");
  return api;
}

} // namespace

const Driver &driver() {
  static const Driver api = loadDriver();
  return api;
}

void check(int result, const char *call) {
  if (result != 0) fail(driver(), result, call);
}

} // namespace sot::graph::cuda
