#include "graph/ir/ops.h"

#include <vector>

namespace sot::graph {
namespace {

using enum OpInfo::Types;
using enum OpInfo::Trait;

constexpr OpInfo kOps[] = {
#define SOT_OP(Id, name, arity, types, traits, cost) {Op::Id, name, arity, types, traits, cost},
#include "graph/ir/ops.def"
};

std::vector<const OpInfo *> &registeredOps() {
  // Other threads may still be compiling when the process exits.
  static auto *const ops = new std::vector<const OpInfo *>;
  return *ops;
}

} // namespace

bool OpInfo::accepts(DType type) const {
  if (isHalf(type))
    return op == Op::Cast || op == Op::Select ||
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

void registerOp(const OpInfo &op) { registeredOps().push_back(&op); }

const OpInfo *findOp(llvm::StringRef name) {
  for (const OpInfo *op : registeredOps())
    if (op->name == name) return op;
  const std::optional<Op> op = parseOp(name);
  return op && *op != Op::Library ? &info(*op) : nullptr;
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
