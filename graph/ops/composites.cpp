// Reductions, and the operations that are built from them.

#include "graph/ir/emit.h"
#include "graph/ops/builder.h"

#include <llvm/ADT/STLExtras.h>

#include <stdexcept>

namespace sot::graph {
namespace {

struct ReductionRow {
  llvm::StringLiteral name;
  Op op;
  bool allowsEmpty;
};

/// In the order of Reduction.
constexpr ReductionRow kReductions[] = {
    {"sum", Op::ReduceSum, true},     {"prod", Op::ReduceProd, true},
    {"min", Op::ReduceMin, false},    {"max", Op::ReduceMax, false},
    {"any", Op::ReduceMax, true},     {"all", Op::ReduceMin, true},
    {"argmin", Op::ReduceMin, false}, {"argmax", Op::ReduceMax, false},
};

const ReductionRow &row(Reduction reduction) { return kReductions[static_cast<size_t>(reduction)]; }

} // namespace

std::optional<Reduction> parseReduction(llvm::StringRef name) {
  for (auto [number, entry] : llvm::enumerate(kReductions))
    if (entry.name == name) return static_cast<Reduction>(number);
  return std::nullopt;
}

llvm::SmallVector<int64_t, 4> Builder::sortedAxes(Tensor tensor, llvm::ArrayRef<int> axes) const {
  llvm::SmallVector<int64_t, 4> sorted;
  for (int axis : axes) sorted.push_back(static_cast<int64_t>(axisOf(tensor, axis)));
  llvm::sort(sorted);
  return sorted;
}

Tensor Builder::reduceKeepingRank(Op op, Tensor tensor, llvm::ArrayRef<int64_t> axes) {
  Node node{op, dtype(tensor), shape(tensor), {read(tensor)}, {axes.begin(), axes.end()}};
  for (int64_t axis : axes) node.shape[axis] = 1;
  check(node);
  return newBuffer(addReduce(graph_, op, node.operands[0], axes), node.shape, false);
}

/// The least position at which the extreme value occurs.
Tensor Builder::position(Reduction reduction, Tensor tensor, llvm::ArrayRef<int64_t> axes) {
  // A mask takes one pass: its extreme is known, unless all are equal and the first position wins.
  const bool isMask = dtype(tensor) == DType::Bool;
  const Tensor extreme = isMask ? constant(DType::Bool, reduction == Reduction::ArgMax ? 1 : 0)
                                : reduceKeepingRank(row(reduction).op, tensor, axes);
  Tensor found = apply(Op::Equal, {tensor, extreme});
  if (isFloat(dtype(tensor))) found = apply(Op::Or, {found, apply(Op::IsNan, tensor)});
  const Shape sizes = shape(tensor);
  Shape counted(sizes.size(), 1);
  for (int64_t axis : axes) counted[axis] = sizes[axis];
  const Tensor positions = reshape(iota(elementCount(counted)), counted);
  const Tensor never = constant(DType::I64, INT64_MAX);
  const Tensor least =
      reduceKeepingRank(Op::ReduceMin, apply(Op::Select, {found, positions, never}), axes);
  if (!isMask) return least;
  return apply(Op::Select, {apply(Op::Equal, {least, never}), constant(DType::I64, 0), least});
}

Tensor Builder::reduce(Reduction reduction, Tensor tensor, llvm::ArrayRef<int> axes,
                       bool keepdims) {
  const llvm::SmallVector<int64_t, 4> sorted = sortedAxes(tensor, axes);
  Shape remaining;
  const Shape sizes = shape(tensor);
  for (auto [axis, size] : llvm::enumerate(sizes)) {
    if (!llvm::is_contained(sorted, axis))
      remaining.push_back(size);
    else if (!row(reduction).allowsEmpty && !assumptions_->less(0, size))
      throw std::invalid_argument(row(reduction).name.str() + " of an empty axis");
  }
  if (reduction == Reduction::Any || reduction == Reduction::All)
    tensor = cast(tensor, DType::Bool);
  const Tensor result = reduction >= Reduction::ArgMin
                            ? position(reduction, tensor, sorted)
                            : reduceKeepingRank(row(reduction).op, tensor, sorted);
  return keepdims ? result : copy(reshape(result, std::move(remaining)));
}

Tensor Builder::mean(Tensor tensor, llvm::ArrayRef<int> axes, bool keepdims) {
  Dim count = 1;
  for (int axis : axes) count *= view(tensor).step.shape[axisOf(tensor, axis)];
  const Tensor total = reduce(Reduction::Sum, tensor, axes, keepdims);
  return apply(Op::Div, {total, cast(size(count), dtype(tensor))});
}

/// Unlike `reduce`, this allows empty axes, for which the composites give empty results or -inf.
Tensor Builder::peak(Tensor tensor, llvm::ArrayRef<int> axes) {
  return reduceKeepingRank(Op::ReduceMax, tensor, sortedAxes(tensor, axes));
}

Tensor Builder::softmax(Tensor tensor, int axis) {
  const Tensor weights = apply(Op::Exp, apply(Op::Sub, {tensor, peak(tensor, axis)}));
  // The sum is at least 1, so its reciprocal is safe, and saves a division for each element.
  const Tensor total = reduce(Reduction::Sum, weights, axis, true);
  return apply(Op::Mul, {weights, apply(Op::Div, {constant(dtype(tensor), 1), total})});
}

Tensor Builder::logSoftmax(Tensor tensor, int axis) {
  const Tensor shifted = apply(Op::Sub, {tensor, peak(tensor, axis)});
  const Tensor total = reduce(Reduction::Sum, apply(Op::Exp, shifted), axis, true);
  return apply(Op::Sub, {shifted, apply(Op::Log, total)});
}

Tensor Builder::logsumexp(Tensor tensor, llvm::ArrayRef<int> axes, bool keepdims) {
  const Tensor highest = peak(tensor, axes);
  const Tensor shift =
      apply(Op::Select, {apply(Op::IsInf, highest), constant(dtype(tensor), 0), highest});
  const Tensor weights = apply(Op::Exp, apply(Op::Sub, {tensor, shift}));
  const Tensor total = reduce(Reduction::Sum, weights, axes, keepdims);
  return apply(Op::Add, {apply(Op::Log, total), reshape(shift, shape(total))});
}

} // namespace sot::graph
