#pragma once

#include "graph/ir/dim.h"

#include <llvm/ADT/DenseMap.h>

namespace sot::graph {

/// Turns Dims into a Formula, which the runtime can evaluate. Constants fold, and equal steps
/// merge.
class FormulaBuilder {
public:
  using StepId = uint32_t;

  StepId add(const Dim &value);
  StepId add(Formula::Operator op, int64_t left, int64_t right = 0);
  /// The steps so far.
  const Formula &formula() const { return formula_; }
  /// A formula whose last step has the value of `result`.
  Formula finish(StepId result) &&;

private:
  Formula formula_;
  llvm::DenseMap<std::tuple<int, int64_t, int64_t>, StepId> known_;
};

} // namespace sot::graph
