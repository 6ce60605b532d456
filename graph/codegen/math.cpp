// Transcendental functions: calls to libmvec or libm, and the few that are faster inline.

#include "graph/codegen/emitter.h"
#include "graph/exp_constants.h"

#include <fmt/format.h>
#include <llvm/IR/Module.h>

#include <cmath>
#include <numbers>

namespace sot::graph {

Value *Emitter::constrained(llvm::Intrinsic::ID intrinsic, llvm::ArrayRef<Value *> operands) {
  return CreateConstrainedFPCall(llvm::Intrinsic::getDeclaration(GetInsertBlock()->getModule(),
                                                                 intrinsic, operands[0]->getType()),
                                 operands);
}

Value *Emitter::callFunction(const std::string &name, llvm::ArrayRef<Value *> operands) {
  llvm::Type *type = operands[0]->getType();
  const llvm::SmallVector<llvm::Type *, 2> parameters(operands.size(), type);
  llvm::CallInst *call = CreateCall(GetInsertBlock()->getModule()->getOrInsertFunction(
                                        name, llvm::FunctionType::get(type, parameters, false)),
                                    operands);
  call->setDoesNotThrow();
  return call;
}

Value *Emitter::callMath(llvm::StringRef name, llvm::ArrayRef<Value *> operands) {
  llvm::Type *type = operands[0]->getType();
  const std::string scalar = name.str() + (type->getScalarType()->isFloatTy() ? "f" : "");
  const unsigned width = widthOf(operands[0]);
  const unsigned native = 8 * target_.vectorBytes / type->getScalarSizeInBits();
  const std::string vector = fmt::format("_ZGV{}N{}{}_{}", target_.vectorAbi, native,
                                         std::string(operands.size(), 'v'), scalar);
  const bool hasVectorForm = target_.vectorAbi != 0 && findMathFunction(vector);
  if (width == 1) {
    if (!hasVectorForm) return callFunction(scalar, operands);
    // The two libraries round differently, and a value that is computed twice must equal itself.
    Values spread;
    for (Value *operand : operands) spread.push_back(widen(operand, native));
    return CreateExtractElement(callFunction(vector, spread), uint64_t{0});
  }
  if (hasVectorForm) {
    Values results;
    for (unsigned first = 0; first < width; first += native) {
      Values part;
      for (Value *operand : operands) part.push_back(lanesOf(operand, first, native));
      results.push_back(callFunction(vector, part));
    }
    return lanesOf(join(results), 0, width);
  }

  Value *result = llvm::PoisonValue::get(type);
  for (unsigned lane = 0; lane < width; ++lane) {
    Values part;
    for (Value *operand : operands) part.push_back(CreateExtractElement(operand, lane));
    result = CreateInsertElement(result, callFunction(scalar, part), lane);
  }
  return result;
}

Value *Emitter::multiplyAdd(Value *a, Value *b, Value *c) {
  if (!target_.hasFma) return CreateFAdd(CreateFMul(a, b), c);
  if (getIsFPConstrained())
    return constrained(llvm::Intrinsic::experimental_constrained_fma, {a, b, c});
  return CreateIntrinsic(llvm::Intrinsic::fma, a->getType(), {a, b, c});
}

/// The highest power comes first.
Value *Emitter::polynomial(Value *x, llvm::ArrayRef<double> coefficients) {
  Value *sum = like(x, coefficients[0]);
  for (double coefficient : coefficients.drop_front())
    sum = multiplyAdd(sum, x, like(x, coefficient));
  return sum;
}

namespace {

const ExpConstants &constantsFor(const Value *x) {
  return x->getType()->getScalarType()->isFloatTy() ? kExp32 : kExp64;
}

} // namespace

/// Writes `x` as n ln 2 + rest. Returns the rest, and an integer with n + `offset` in its low bits.
std::pair<Value *, Value *> Emitter::reduceByLn2(Value *x, int offset) {
  const ExpConstants &c = constantsFor(x);
  // Adding this much rounds to a whole number.
  Value *shifter = like(x, std::ldexp(1.5, c.mantissaBits) + offset);
  Value *shifted = multiplyAdd(x, like(x, std::numbers::log2e), shifter);
  Value *n = CreateFSub(shifted, shifter);
  Value *rest = multiplyAdd(n, like(x, -c.ln2Low), multiplyAdd(n, like(x, -c.ln2High), x));
  return {rest, CreateBitCast(shifted, bitsTypeOf(x))};
}

/// Within 1.5 units in the last place. libmvec handles large arguments one lane at a time, which
/// makes it ten times slower on a masked softmax.
Value *Emitter::exp(Value *x) {
  const ExpConstants &c = constantsFor(x);
  Value *zero = like(x, 0), *tooLow = CreateFCmpOLT(x, like(x, c.lowest));
  Value *clamped = CreateSelect(CreateFCmpOGT(x, like(x, c.highest)), like(x, c.highest), x);
  Value *skipped = tooLow, *replacement = zero;
  if (getIsFPConstrained()) {
    // Finite arguments must overflow or underflow for real, and infinite ones must not.
    skipped = CreateFCmpOEQ(abs(x), like(x, HUGE_VAL));
    replacement = CreateSelect(tooLow, zero, x);
    clamped = CreateSelect(tooLow, like(x, c.lowest), clamped);
  }
  clamped = CreateSelect(skipped, zero, clamped);

  // 2^n itself may be out of range, so it is applied in two halves.
  const auto [rest, bits] = reduceByLn2(clamped, 2 * c.bias);
  Value *result = polynomial(rest, c.series), *half = CreateLShr(bits, 1);
  for (Value *exponent : {half, CreateSub(bits, half)})
    result = CreateFMul(result, CreateBitCast(CreateShl(exponent, c.mantissaBits), x->getType()));
  return CreateSelect(skipped, replacement, result);
}

/// Exact. The C library takes one lane at a time, and one bit of the quotient at a time. While that
/// quotient fits the mantissa, a division finds it or one more, and FMA leaves the rest unrounded.
Value *Emitter::fmod(Value *a, Value *b) {
  if (!target_.hasFma) return callMath("fmod", {a, b});
  const int mantissaBits = constantsFor(a).mantissaBits;
  llvm::Type *bits = bitsTypeOf(a);
  Value *size = abs(a), *divisor = abs(b), *zero = like(a, 0), *infinity = like(a, HUGE_VAL);
  Value *gap = CreateSub(CreateBitCast(size, bits), CreateBitCast(divisor, bits));
  Value *widestGap = llvm::ConstantInt::get(bits, uint64_t(mantissaBits - 1) << mantissaBits);
  Value *leastNormal =
      CreateBitCast(llvm::ConstantInt::get(bits, uint64_t{1} << mantissaBits), a->getType());
  Value *isPlain =
      CreateAnd({CreateICmpSLT(gap, widestGap), CreateFCmpOLT(size, infinity),
                 CreateFCmpOLT(divisor, infinity), CreateFCmpOGE(divisor, leastNormal)});

  llvm::Function *function = GetInsertBlock()->getParent();
  auto *fast = llvm::BasicBlock::Create(Context, "", function);
  auto *slow = llvm::BasicBlock::Create(Context, "", function);
  auto *after = llvm::BasicBlock::Create(Context, "", function);
  CreateCondBr(widthOf(a) > 1 ? CreateAndReduce(isPlain) : isPlain, fast, slow);

  SetInsertPoint(fast);
  // A tiny quotient would underflow.
  Value *ratio = CreateFDiv(CreateSelect(CreateFCmpOLT(size, divisor), zero, size), divisor);
  Value *rest = multiplyAdd(CreateFNeg(applyFloat(Op::Trunc, ratio, nullptr)), divisor, size);
  rest =
      CreateCopySign(CreateFAdd(rest, CreateSelect(CreateFCmpOLT(rest, zero), divisor, zero)), a);
  CreateBr(after);
  SetInsertPoint(slow);
  Value *general = callMath("fmod", {a, b});
  CreateBr(after);

  SetInsertPoint(after);
  llvm::PHINode *result = CreatePHI(a->getType(), 2);
  result->addIncoming(rest, fast);
  result->addIncoming(general, slow);
  return result;
}

/// For arguments whose exponential is a normal number.
Value *Emitter::expm1InRange(Value *x) {
  const ExpConstants &c = constantsFor(x);
  const auto [rest, bits] = reduceByLn2(x, c.bias);
  Value *scale = CreateBitCast(CreateShl(bits, c.mantissaBits), x->getType());
  Value *small = CreateFMul(rest, polynomial(rest, c.series.drop_back()));
  return multiplyAdd(small, scale, CreateFSub(scale, like(x, 1)));
}

/// e / (e + 2) for e = expm1(2 |x|), within 3 units in the last place. A call in the middle of an
/// activation function costs more, since it spills every vector register.
Value *Emitter::tanh(Value *x) {
  Value *saturated = like(x, 20), *size = abs(x);
  size = CreateSelect(CreateFCmpOGT(size, saturated), saturated, size);
  Value *e = expm1InRange(CreateFAdd(size, size));
  return CreateCopySign(CreateFDiv(e, CreateFAdd(e, like(x, 2))), x);
}

/// -expm1(log erfc |x|), within 3.5 units in the last place. libmvec's gathers from a table.
Value *Emitter::erf32(Value *x) {
  // 1 + log(erfc x) / x on [0, 4]: a minimax fit, weighted by its effect on the result.
  constexpr double kSeries[] = {-4.0708015e-05, 0.00038100133, -0.0012517486, -0.00020571318,
                                0.019321714,    -0.10281441,   -0.63661647,   -0.12837921};
  Value *saturated = like(x, 4), *size = abs(x);
  size = CreateSelect(CreateFCmpOGT(size, saturated), saturated, size);
  Value *logarithm = multiplyAdd(polynomial(size, kSeries), size, CreateFNeg(size));
  return CreateCopySign(expm1InRange(logarithm), x);
}

} // namespace sot::graph
