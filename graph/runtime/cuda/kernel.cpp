#include "graph/runtime/cuda/kernel.h"

#include "graph/runtime/cuda/driver.h"

#include <map>
#include <mutex>

namespace sot::graph::cuda {
namespace {

CUmod_st *loadModule(const std::string &ptx) {
  char log[2048] = {};
  int options[] = {kErrorLog, kErrorLogBytes};
  void *values[] = {log, reinterpret_cast<void *>(sizeof(log) - 1)};
  CUmod_st *module = nullptr;
  try {
    check(driver().cuModuleLoadDataEx(&module, ptx.c_str(), std::size(options), options, values),
          "cuModuleLoadDataEx");
  } catch (const DriverError &error) {
    throw DriverError(error.code, error.what() + std::string(*log ? "\n" : "") + log);
  }
  return module;
}

/// A module is never unloaded: a stream or the user's CUDA graph may hold its kernels for any time.
CUmod_st *moduleOf(const std::string &ptx, int device) {
  static std::mutex mutex;
  static auto &modules = *new std::map<std::string, std::map<int, CUmod_st *>>();
  const std::lock_guard lock(mutex);
  CUmod_st *&module = modules[ptx][device];
  return module ? module : module = loadModule(ptx);
}

} // namespace

CUfunc_st *Entry::on(int device) const {
  CUfunc_st *function = functions_[device];
  if (function) return function;
  const RelaxedCapture relaxed;
  check(driver().cuModuleGetFunction(&function, moduleOf(*ptx_, device), name_.c_str()),
        "cuModuleGetFunction");
  return functions_[device] = function;
}

} // namespace sot::graph::cuda
