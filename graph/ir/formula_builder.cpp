#include "graph/ir/formula_builder.h"

namespace sot::graph {

FormulaBuilder::StepId FormulaBuilder::add(const Dim &value) {
  return value.fold([&](Formula::Operator op, int64_t a, int64_t b) { return add(op, a, b); });
}

FormulaBuilder::StepId FormulaBuilder::add(Formula::Operator op, int64_t left, int64_t right) {
  const std::vector<Formula::Step> &steps = formula_.steps;
  if (op > Formula::Symbol && steps[left].op == Formula::Constant &&
      steps[right].op == Formula::Constant)
    if (const auto value = Formula::apply(op, steps[left].left, steps[right].left))
      return add(Formula::Constant, *value);
  const auto [entry, isNew] = known_.try_emplace({op, left, right}, steps.size());
  if (isNew) formula_.steps.push_back({op, left, right});
  return entry->second;
}

Formula FormulaBuilder::finish(StepId result) && {
  const Formula::Step last = formula_.steps[result];
  if (last.op == Formula::Constant) return {{last}};
  formula_.steps.resize(result + 1);
  return std::move(formula_);
}

} // namespace sot::graph
