#pragma once

#include "graph/ir/dim.h"

#include <llvm/ADT/DenseMap.h>

namespace sot::graph {

/// Turns Dims into a Formula, which the runtime can evaluate. Constants fold, and equal steps
/// merge.
class FormulaBuilder {
public:
  using StepId = uint32_t;

  StepId add(const Dim &value) {
    return value.fold([&](Formula::Operator op, int64_t a, int64_t b) { return add(op, a, b); });
  }

  StepId add(Formula::Operator op, int64_t left, int64_t right = 0) {
    const std::vector<Formula::Step> &steps = formula_.steps;
    if (op > Formula::Symbol && steps[left].op == Formula::Constant &&
        steps[right].op == Formula::Constant)
      if (const auto value = Formula::apply(op, steps[left].left, steps[right].left))
        return add(Formula::Constant, *value);
    const auto [entry, isNew] = known_.try_emplace({op, left, right}, steps.size());
    if (isNew) formula_.steps.push_back({op, left, right});
    return entry->second;
  }

  /// The steps so far.
  const Formula &formula() const { return formula_; }
  /// A formula whose last step has the value of `result`.
  Formula finish(StepId result) && {
    const Formula::Step last = formula_.steps[result];
    if (last.op == Formula::Constant) return {{last}};
    formula_.steps.resize(result + 1);
    return std::move(formula_);
  }

private:
  Formula formula_;
  llvm::DenseMap<std::tuple<int, int64_t, int64_t>, StepId> known_;
};

} // namespace sot::graph
