#pragma once

#include "graph/codegen/processor.h"
#include "graph/ir/ops.h"

#include <llvm/IR/IRBuilder.h>

namespace sot::graph {

using Value = llvm::Value;
using Values = llvm::SmallVector<Value *, 4>;

/// Writes LLVM IR for operations on scalars and on vectors of any power-of-two width. A Bool is an
/// i1. In constrained mode, floating-point exceptions are raised exactly as written.
class Emitter : public llvm::IRBuilder<> {
public:
  Emitter(llvm::BasicBlock *block, const Processor &target) : IRBuilder(block), target_(target) {}

  /// 1 for a scalar.
  static unsigned widthOf(const Value *value);
  llvm::Type *typeOf(DType dtype, unsigned width = 1);
  Value *literal(DType dtype, int64_t literal, unsigned width = 1);
  /// Splats a scalar. A vector must have that width already.
  Value *widen(Value *value, unsigned width);
  /// `width` lanes from `first` on, wrapping around.
  Value *lanesOf(Value *vector, unsigned first, unsigned width);
  Value *join(llvm::ArrayRef<Value *> vectors);

  /// Runs `body` for the counter values from `begin` up to `end`, and hands the values that it
  /// returns to the next pass.
  Values countedLoop(Value *begin, Value *end, int64_t step, const Values &initial,
                     llvm::function_ref<Values(Value *counter, const Values &carried)> body);

  /// Runs `test`, and while that gives true, `body`, whose values go to the next `test`.
  void whileLoop(const Values &initial, llvm::function_ref<Value *(const Values &carried)> test,
                 llvm::function_ref<Values()> body);
  /// The values of `arm(true)` or of `arm(false)`.
  Values branch(Value *condition, llvm::function_ref<Values(bool)> arm, bool isLikely = false);
  /// `usual` if all lanes of `condition` are true, as is likely; otherwise the values of `rare`.
  Values unlessAll(Value *condition, const Values &usual, llvm::function_ref<Values()> rare);
  /// As an i64. There must be one.
  Value *firstSetBit(Value *bits);

  /// An elementwise operation on operands of `dtype`, which may mix scalars and vectors.
  Value *apply(Op op, DType dtype, Values operands);
  Value *cast(Value *value, DType from, DType to);

  /// Repeats `op` over neighbours, which keeps a sum's chain and its error short.
  Value *combinePairwise(Op op, DType dtype, Values terms);
  /// The upper half of the product of two u64 scalars.
  Value *highProduct(Value *a, Value *b);

  bool hasMathLibrary() const { return target_.hasMathLibrary; }
  bool hasAvx512() const { return target_.hasAvx512; }
  bool hasFma() const { return target_.hasFma; }
  /// `a * b + c`, rounded once if the target has FMA.
  Value *multiplyAdd(Value *a, Value *b, Value *c);
  llvm::Type *bitsTypeOf(const Value *x) {
    return x->getType()->getWithNewType(getIntNTy(x->getType()->getScalarSizeInBits()));
  }
  static Value *like(const Value *model, double value) {
    return llvm::ConstantFP::get(model->getType(), value);
  }

  /// Adds instructions at the start of the function.
  Value *atEntry(llvm::function_ref<Value *()> make);

private:
  Value *compare(Op op, DType dtype, Value *a, Value *b);
  Value *applyInteger(Op op, DType dtype, Value *a, Value *b);
  Value *divideIntegers(Op op, bool isSigned, Value *a, Value *b);
  Value *sizeOfDivisor(bool isSigned, Value *b);
  Value *divideSizes(bool isSigned, Value *size, Value *b);
  Value *integerPower(bool isSigned, Value *base, Value *exponent);
  Value *applyFloat(Op op, Value *a, Value *b);
  Value *divideFloats(Op op, Value *a, Value *b);
  Value *floatToInteger(Value *value, DType to);
  Value *fromHalf(Value *value, DType from);
  Value *toHalf(Value *value, DType to);
  Value *roundToOdd(Value *value);
  Value *constrained(llvm::Intrinsic::ID intrinsic, llvm::ArrayRef<Value *> operands);
  Value *abs(Value *x) { return CreateUnaryIntrinsic(llvm::Intrinsic::fabs, x); }

  const Processor &target_;
};

} // namespace sot::graph
