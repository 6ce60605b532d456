#pragma once

#include "graph/ir/literal.h"

#include <vector>

// What each operation means for one element, written without the code under test. Elements of every
// dtype are held as literals (see graph/ir/literal.h).

namespace sot::graph::test {

/// The number of dtypes that are computed in. They come before the halves.
inline constexpr int kDTypeCount = static_cast<int>(DType::F16);

int64_t referenceApply(Op op, DType dtype, llvm::ArrayRef<int64_t> operands);
/// A float must fit an integer dtype.
int64_t referenceCast(int64_t value, DType from, DType to);

/// Equal, both NaN, or floats at most `ulps` apart.
bool matches(DType dtype, int64_t actual, int64_t expected, double ulps = 0);

/// Elements between two pages that fault on any access, touching one of them.
class GuardedMemory {
public:
  GuardedMemory(DType dtype, size_t count, bool atEnd);
  GuardedMemory(const GuardedMemory &) = delete;
  GuardedMemory &operator=(const GuardedMemory &) = delete;
  ~GuardedMemory();

  void *at(int64_t position) const { return data_ + position * itemSize(dtype_); }
  int64_t get(int64_t position) const;
  void set(int64_t position, int64_t value);

private:
  DType dtype_;
  size_t mappedBytes_;
  char *mapping_, *data_;
};

} // namespace sot::graph::test
