#include "opcode/tensors/recycling.h"

#include "graph/runtime/blocks.h"
#include "opcode/tensors/numpy/api.h"

#include <cstring>
#include <dlfcn.h>
#include <memory>

namespace sot {

namespace {

PyObject *blockHandler() {
  static PyDataMem_Handler handler{
      "sot_allocator",
      1,
      {nullptr, [](void *, size_t bytes) { return graph::takeBlock(bytes); },
       [](void *, size_t count, size_t size) { return std::calloc(count, size); },
       [](void *, void *block, size_t bytes) { return std::realloc(block, bytes); },
       [](void *, void *block, size_t) { graph::returnBlock(block); }}};
  static PyObject *const capsule = own(PyCapsule_New(&handler, "mem_handler", nullptr)).release();
  return capsule;
}

} // namespace

/// Laid out as `c10::DataPtr`, on the CPU.
struct DataPointer {
  void *data;
  std::unique_ptr<void, void (*)(void *)> owner;
  int8_t deviceType = 0, deviceIndex = -1;
};

/// Has the virtual functions of `c10::Allocator`, in their order. That interface is the only way to
/// a storage with our deleter that `resize_` can grow. A pool of PyTorch's own storages is not told
/// when one falls idle, so it must hold and search those in use too: weak references to them then
/// outlive their tensors, and an allocation takes five times as long with 100 results alive.
class TorchAllocator {
public:
  using Deleter = void (*)(void *);

  virtual ~TorchAllocator() = default;
  virtual DataPointer allocate(size_t bytes) {
    static TorchAllocator *const usual = findUsual();
    void *block = bytes == 0 ? nullptr : graph::takeBlock(bytes);
    // PyTorch must raise its own error: a wheel's exceptions belong to another C++ runtime.
    if (bytes != 0 && !block) return usual->allocate(bytes);
    return {block, {block, graph::returnBlock}};
  }
  virtual bool isSimple(const DataPointer &pointer) const {
    return pointer.data == pointer.owner.get();
  }
  virtual Deleter rawDeleter() const { return graph::returnBlock; }
  virtual void copyData(void *to, const void *from, size_t bytes) const {
    std::memcpy(to, from, bytes);
  }

private:
  /// `c10::GetDefaultCPUAllocator()`.
  static TorchAllocator *findUsual() {
    void *library = dlopen("libc10.so", RTLD_LAZY | RTLD_NOLOAD);
    return reinterpret_cast<TorchAllocator *(*)()>(
        dlsym(library, "_ZN3c1022GetDefaultCPUAllocatorEv"))();
  }
};

RecyclingArrays::RecyclingArrays() {
  importNumPy();
  if (own(PyDataMem_GetHandler()) == PyDataMem_DefaultHandler)
    previous = own(PyDataMem_SetHandler(blockHandler()));
}

RecyclingArrays::~RecyclingArrays() {
  if (!previous) return;
  SavedError saved;
  Object::steal(PyDataMem_SetHandler(previous));
}

Object recycledBytes(int64_t count) {
  const RecyclingArrays scope;
  npy_intp length = count;
  return own(PyArray_SimpleNew(1, &length, NPY_UINT8));
}

uintptr_t torchBlockAllocator() {
  // Never destroyed, since storages refer to it.
  static auto *const allocator = new TorchAllocator;
  return reinterpret_cast<uintptr_t>(allocator);
}

} // namespace sot
