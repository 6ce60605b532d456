#pragma once

#include "graph/cuda/schedule.h"

namespace sot::graph::cuda {

/// How a function walks memory, by the typical sizes.
class Accesses {
public:
  Accesses(const Function &function, llvm::ArrayRef<int64_t> hints);

  /// For choices. What a split leaves over is nothing at a round hint, but is large just beside it.
  double typical(const Dim &size) const {
    return std::max(estimate(size, hints_), estimate(size, besideHints_));
  }
  double extentOf(BlockId loop) const { return typical(function_.blocks[loop].extent); }
  /// The bytes that lie closer along this loop than along any other; and those that are stored.
  double bytesAlong(BlockId loop) const { return sumAlong(loop, false); }
  double storedAlong(BlockId loop) const { return sumAlong(loop, true); }
  /// `bytesAlong` the loops inside a block.
  double bytesWithin(BlockId block) const;

  /// How many elements a thread should take at once to keep the memory busy, and how many it can
  /// without running out of registers or making the code long.
  unsigned wantedElements() const { return wanted_; }
  unsigned mostElements() const { return most_; }

  /// The lanes, up to `most`, with which most bytes along a loop move in aligned vectors.
  unsigned lanesFor(BlockId loop, unsigned most) const;
  /// Fills in what the fast entry assumes, once the loops have their lanes.
  void specialize(KernelSchedule &schedule, Shape &zeros) const;

private:
  struct Access {
    ValueId id;
    VarId along;
    /// Of the distinct elements.
    double bytes;
  };

  double sumAlong(BlockId loop, bool storesOnly) const;
  void measureThread();
  bool looksDivisible(const Dim &size, unsigned lanes) const;
  /// What must be multiples of the lanes for vectors along `access.along`; nothing if it has none.
  std::optional<Shape> stridesBeside(const Access &access) const;
  bool takesVectors(const Access &access, unsigned lanes) const;
  Shape excessesOver32Bits(const KernelSchedule &schedule) const;

  const Function &function_;
  llvm::ArrayRef<int64_t> hints_;
  std::vector<int64_t> besideHints_;
  std::vector<VarList> counters_;
  std::vector<Access> accesses_;
  unsigned wanted_ = 1, most_ = 1;
};

/// Whether the operation stores to a buffer that the function also loads from.
bool isUpdate(const Function &function, const Operation &operation);

} // namespace sot::graph::cuda
