// A count or a sum of integers that a loop carries. Its terms can be added in any order.
#pragma once

#include <llvm/ADT/SmallPtrSet.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/Instructions.h>

namespace sot::graph {

using PartialSums = llvm::SmallPtrSet<const llvm::Value *, 8>;

/// The values that equal the phi plus terms that do not depend on it. Empty unless the loop hands
/// on one of them, and looks at them only to find out whether they have wrapped around.
PartialSums findPartialSums(const llvm::Loop &loop, const llvm::PHINode &phi);

} // namespace sot::graph
