#pragma once

#include "opcode/native/data_flow.h"

namespace sot {

/// What the planners of a segment's regions share.
struct Planning {
  const Segment &segment;
  llvm::BitVector exactSteps; ///< See `findExactSteps`.
  /// By step, why it stays with the framework if no region takes it after all.
  std::vector<std::string> reasons;
  std::vector<const char *> barred; ///< By step: null, or why no region may take it.
  llvm::BitVector cuts;             ///< The steps before which a plain region must end.

  /// Gives a reason to those steps from `begin` to `end` that compute, and have none yet.
  void decline(size_t begin, size_t end, const std::string &reason) {
    for (size_t position = begin; position < end; ++position)
      if (reasons[position].empty() && computes(segment.steps[position]))
        reasons[position] = reason;
  }
};

} // namespace sot
