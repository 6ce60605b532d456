#include "graph/ir/ops.h"

namespace sot::graph {
namespace {

using enum OpInfo::Types;
using enum OpInfo::Trait;

constexpr OpInfo kOps[] = {
#define SOT_OP(Id, name, arity, types, traits, cost) {Op::Id, name, arity, types, traits, cost},
#include "graph/ir/ops.def"
};

} // namespace

bool OpInfo::accepts(DType type) const {
  if (isHalf(type))
    return op == Op::Cast || op == Op::Select || op == Op::CustomGradient ||
           (types == AnyType && op != Op::Constant && !is(Elementwise) && !is(Reduces));
  if (isFloat(type)) return (types & Floats) != 0;
  return (types & (isInteger(type) ? Integers : Bools)) != 0;
}

llvm::ArrayRef<OpInfo> allOps() { return kOps; }

const OpInfo &info(Op op) { return kOps[static_cast<size_t>(op)]; }

std::optional<Op> parseOp(llvm::StringRef name) {
  for (const OpInfo &row : kOps)
    if (row.name == name) return row.op;
  return std::nullopt;
}

Op combiner(Op reduction) {
  switch (reduction) {
  case Op::ReduceSum: return Op::Add;
  case Op::ReduceProd: return Op::Mul;
  case Op::ReduceMin: return Op::Minimum;
  default: return Op::Maximum;
  }
}

} // namespace sot::graph
