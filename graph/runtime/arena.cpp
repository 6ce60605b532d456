#include "graph/runtime/arena.h"

#include <memory>
#include <new>

namespace sot::graph {

std::byte *Arena::acquire(size_t bytes) {
  if (bytes >= kMinKeptBlockBytes) {
    if (void *block = borrowBlock(bytes)) return static_cast<std::byte *>(block);
    throw std::bad_alloc();
  }
  struct alignas(kAlignment) Small {
    std::byte data[kMinKeptBlockBytes];
  };
  thread_local const auto small = std::make_unique_for_overwrite<Small>();
  return small->data;
}

} // namespace sot::graph
