// A DLPack table that passes a framework's host tensors off as CUDA's; see control.h.

#include "tests/fibers/control.h"

// The header comes with the extension's build.
#if __has_include(<dlpack/dlpack.h>)
#include <dlpack/dlpack.h>

#include <set>

namespace {

const DLPackExchangeAPI *frameworkTable = nullptr;
int claimedDevice = 0;
void *claimedStream = nullptr;
std::set<const void *> &hostData = *new std::set<const void *>;

int lendAsCuda(void *object, DLTensor *tensor) {
  const int result = frameworkTable->dltensor_from_py_object_no_sync(object, tensor);
  if (result == 0 && !hostData.contains(static_cast<char *>(tensor->data) + tensor->byte_offset))
    tensor->device = {kDLCUDA, claimedDevice};
  return result;
}

int giveStream(DLDeviceType type, int32_t device, void **stream) {
  *stream = claimedStream;
  return type == kDLCUDA && device == claimedDevice ? 0 : -1;
}

} // namespace

const void *fibersExchangeTable(const void *original) {
  static DLPackExchangeAPI table;
  frameworkTable = static_cast<const DLPackExchangeAPI *>(original);
  table = *frameworkTable;
  table.dltensor_from_py_object_no_sync = lendAsCuda;
  table.current_work_stream = giveStream;
  return &table;
}

void fibersClaim(int device, void *stream) {
  claimedDevice = device;
  claimedStream = stream;
  hostData.clear();
}

void fibersKeepOnHost(const void *data) { hostData.insert(data); }
#endif
