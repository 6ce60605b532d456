#include "graph/cpu/schedule.h"

namespace sot::graph {

std::optional<Search> findSearch(const Function &function, BlockId loop, bool floatTraps) {
  const Block &block = function.blocks[loop];
  if (!block.isParallel || block.results.size() != 1) return std::nullopt;
  for (ValueId id : block.operations) {
    const Operation &operation = function[id];
    if (operation.kind == Operation::Prefetch) continue;
    if (!operation.hasValue() || operation.op == Op::Assert) return std::nullopt;
    if (!floatTraps || operation.kind != Operation::Apply || !info(operation.op).is(OpInfo::Raises))
      continue;
    const bool onlyTests = operation.op == Op::Cast && operation.dtype == DType::Bool;
    if (!onlyTests && (isFloat(function[operation.operands[0]].dtype) || isHalf(operation.dtype)))
      return std::nullopt;
  }
  const Operation &result = function[block.results[0]], &term = function[result.operands[0]];
  if (result.dtype == DType::Bool) return Search{result.operands[0], result.op == Op::ReduceMax};
  if (result.op != Op::ReduceMin || result.dtype != DType::I64 || term.op != Op::Select)
    return std::nullopt;
  const Operation &index = function[term.operands[1]], &otherwise = function[term.operands[2]];
  const Dim step = index.address.coefficient(loop);
  if (index.kind != Operation::Index || !step.isConstant() || step.constant() <= 0 ||
      otherwise.kind != Operation::Constant || otherwise.literal != INT64_MAX)
    return std::nullopt;
  return Search{term.operands[0], true, term.operands[1]};
}

} // namespace sot::graph
