#include "graph/runtime/arena.h"

#include <bit>
#include <new>
#include <sys/mman.h>

namespace sot::graph {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

std::byte *map(size_t bytes) {
  void *data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
  if (bytes > kHugePage) madvise(data, bytes, MADV_HUGEPAGE);
#endif
  return static_cast<std::byte *>(data);
}

struct KeptMemory {
  std::byte *data = nullptr;
  size_t bytes = 0;

  void reset() {
    if (data) munmap(data, bytes);
    data = nullptr;
    bytes = 0;
  }
  ~KeptMemory() { reset(); }
};

} // namespace

std::byte *Arena::acquire(size_t bytes) {
  if (bytes > kMaxKeptBytes) return map(bytes);
  thread_local KeptMemory kept;
  if (bytes > kept.bytes) {
    kept.reset();
    // Pages that are never touched cost nothing, and growing sizes then remap rarely.
    kept.data = map(std::bit_ceil(bytes));
    kept.bytes = std::bit_ceil(bytes);
  }
  return kept.data;
}

void Arena::release(std::byte *data, size_t bytes) { munmap(data, bytes); }

} // namespace sot::graph
