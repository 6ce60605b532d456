#pragma once

#include <cstddef>

namespace sot::graph {

/// Memory for the intermediates of one run, aligned to a cache line. Each thread reuses its own, so
/// that runs neither allocate nor fault pages in. A thread holds one Arena at a time.
class Arena {
public:
  static constexpr size_t kAlignment = 64;
  /// A thread keeps no more than this between runs.
  static constexpr size_t kMaxKeptBytes = size_t{64} << 20;

  /// Throws std::bad_alloc.
  explicit Arena(size_t bytes)
      : bytes_(bytes), data_(bytes <= sizeof(local_) ? local_ : acquire(bytes)) {}
  Arena(const Arena &) = delete;
  Arena &operator=(const Arena &) = delete;
  ~Arena() {
    if (bytes_ > kMaxKeptBytes) release(data_, bytes_);
  }

  std::byte *data() const { return data_; }

private:
  static std::byte *acquire(size_t bytes);
  static void release(std::byte *data, size_t bytes);

  alignas(kAlignment) std::byte local_[4096];
  size_t bytes_;
  std::byte *data_;
};

} // namespace sot::graph
