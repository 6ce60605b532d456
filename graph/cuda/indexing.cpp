#include "graph/cuda/indexing.h"

#include <llvm/ADT/STLExtras.h>

namespace sot::graph::cuda {
namespace {

using llvm::Instruction;

bool isMultiple(const Dim &size, int64_t factor) {
  return size.isConstant() && size.constant() % factor == 0;
}

} // namespace

Values Indexing::once(uint64_t tag, llvm::ArrayRef<Value *> key,
                      llvm::function_ref<Values()> make) {
  std::pair whole(tag, Values(key));
  if (const auto found = known_.find(whole); found != known_.end()) return found->second;
  return known_.emplace(std::move(whole), make()).first->second;
}

Value *Indexing::binary(Instruction::BinaryOps op, Value *a, Value *b) {
  const Value *identity = llvm::ConstantExpr::getBinOpIdentity(op, a->getType(), true);
  if (b == identity) return a;
  if (a == identity && Instruction::isCommutative(op)) return b;
  return once(op, {a, b}, [&] { return Values{emit_.CreateBinOp(op, a, b)}; })[0];
}

Value *Indexing::convert(Value *value, llvm::Type *type, bool isSigned) {
  // A value has one of two types, so the key need not name the other.
  if (value->getType() == type) return value;
  return once(isSigned ? Instruction::SExt : Instruction::ZExt, value,
              [&] { return Values{emit_.CreateIntCast(value, type, isSigned)}; })[0];
}

Value *Indexing::isBelow(Value *a, Value *b) {
  return once(Instruction::ICmp, {a, b}, [&] { return Values{emit_.CreateICmpULT(a, b)}; })[0];
}

Value *Indexing::wide(const Dim &size) const {
  const auto symbol = size.asSymbol();
  return symbol ? sizes_[*symbol] : emit_.getInt64(size.constant());
}

/// From `end` on, the pass is idle and goes back to 0.
Value *Indexing::clamp(Value *value, Value *end, Value *&isActive) {
  Value *isReal = isBelow(value, end);
  isActive = both(isActive, isReal);
  return once(Instruction::Select, {isReal, value},
              [&] { return Values{emit_.CreateSelect(isReal, value, number(0))}; })[0];
}

/// LLVM finds the multiplier for a constant itself. That for a symbol is 2^62 / radix, rounded up,
/// which is exact while the item and the radix are below 2^31.
Value *Indexing::divide(Value *item, const Band::Digit &digit) {
  if (digit.reciprocal == 0 || !type_->isIntegerTy(32))
    return binary(Instruction::UDiv, item, size(digit.radix, type_));
  Value *factor = add(wide(digit.reciprocal), emit_.getInt64(1));
  return once(Instruction::SDiv, {item, factor}, [&] {
    Value *scaled = emit_.CreateShl(emit_.CreateZExt(item, emit_.getInt64Ty()), 2);
    return Values{emit_.CreateTrunc(emit_.highProduct(scaled, factor), type_)};
  })[0];
}

Passes Indexing::spread(const Band &band, const Passes &parents, Value *first, unsigned threads) {
  Passes passes;
  for (auto [position, parent] : llvm::enumerate(parents))
    for (unsigned step = 0; step < band.unroll; ++step) {
      Pass pass = parent;
      pass.parent = position;
      Value *item = add(first, number(uint64_t{step} * threads));
      // Only the last round of a constant number of items can have idle passes, from some step on.
      const int64_t round = int64_t{threads} * band.unroll;
      if (!isMultiple(band.items, round) &&
          !(band.items.isConstant() &&
            band.items.constant() % round >= (step + 1) * int64_t{threads}))
        item = clamp(item, size(band.items, type_), pass.isActive);
      for (BlockId loop : band.loops) pass.counters[loop] = {.first = number(0)};
      for (const Band::Digit &digit : band.digits) {
        Value *value = item;
        if (&digit != &band.digits.back()) {
          item = divide(item, digit);
          value = binary(Instruction::Sub, value, multiply(item, size(digit.radix, type_)));
        }
        Value *&counter = pass.counters[digit.loop].first;
        counter = add(counter, multiply(value, number(digit.weight)));
      }
      addLanes(band, 0, std::move(pass), passes);
    }
  return passes;
}

void Indexing::addLanes(const Band &band, size_t depth, Pass pass, Passes &passes) {
  if (depth == band.loops.size()) return passes.push_back(std::move(pass));
  const BlockId id = band.loops[depth];
  const Block &loop = kernel_.blocks[id];
  Value *end = size(loop.extent, type_), *first = pass.counters[id].first;
  if (loop.schedule.tile != 0 && !isMultiple(loop.extent, loop.schedule.tile))
    first = clamp(first, end, pass.isActive);
  for (unsigned lane = 0; lane < loop.schedule.lanes; ++lane) {
    Pass inLane = pass;
    Value *value = add(first, number(lane));
    if (lane > 0 && !lanesAreWhole_ && !loop.extent.isConstant())
      value = clamp(value, end, inLane.isActive);
    inLane.counters[id] = {value, first, lane};
    addLanes(band, depth + 1, std::move(inLane), passes);
  }
}

Value *Indexing::sum(const Affine &affine, const Pass &pass, llvm::Type *type, VarId vectorLoop) {
  Value *total = size(affine.offset, type);
  for (const Affine::Term &term : affine.terms) {
    const Pass::Counter &counter = pass.counters[term.var];
    Value *value = convert(term.var == vectorLoop ? counter.first : counter.value, type, false);
    total = add(total, multiply(value, size(term.coefficient, type)));
  }
  return total;
}

Value *Indexing::evaluate(const Affine &affine, const Pass &pass) {
  return sum(affine, pass, emit_.getInt64Ty(), kNoVar);
}

Value *Indexing::address(const Operation &access, const Pass &pass, VarId vectorLoop) {
  Value *position = convert(sum(access.address, pass, type_, vectorLoop), emit_.getInt64Ty(), true);
  if (access.kind == Operation::Load && !access.operands.empty())
    position = add(position, multiply(pass.values[access.operands[0]], wide(access.size)));
  Value *buffer = pass.values[access.buffer];
  return once(Instruction::GetElementPtr, {buffer, position}, [&] {
    return Values{emit_.CreateGEP(emit_.getIntNTy(8 * itemSize(access.dtype)), buffer, position)};
  })[0];
}

} // namespace sot::graph::cuda
