#pragma once

#include "graph/runtime/blocks.h"

#include <memory>
#include <new>

namespace sot::graph {

/// Memory for the intermediates of one run, aligned to a cache line. It is used again, so that runs
/// do not fault pages in: a small one by its thread, and a large one as a block. A thread holds one
/// Arena at a time.
class Arena {
public:
  static constexpr size_t kAlignment = kBlockAlignment;

  /// Throws std::bad_alloc.
  explicit Arena(size_t bytes)
      : bytes_(bytes), data_(bytes <= sizeof(local_) ? local_ : acquire(bytes)) {}
  Arena(const Arena &) = delete;
  Arena &operator=(const Arena &) = delete;
  ~Arena() {
    if (bytes_ >= kMinKeptBlockBytes) returnBorrowedBlock(data_);
  }

  std::byte *data() const { return data_; }

private:
  static std::byte *acquire(size_t bytes) {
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

  alignas(kAlignment) std::byte local_[4096];
  size_t bytes_;
  std::byte *data_;
};

} // namespace sot::graph
