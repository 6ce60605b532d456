#pragma once

#include <cstdint>
#include <memory>

namespace sot::graph {

/// Uninitialised integers, which take no allocation unless there are many.
class SmallBuffer {
public:
  explicit SmallBuffer(size_t count) {
    if (count > std::size(local_)) heap_ = std::make_unique_for_overwrite<int64_t[]>(count);
  }
  int64_t *data() { return heap_ ? heap_.get() : local_; }

private:
  int64_t local_[128];
  std::unique_ptr<int64_t[]> heap_;
};

} // namespace sot::graph
