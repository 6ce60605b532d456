#include "graph/codegen/emitter.h"

#include "graph/codegen/math.h"
#include "graph/ir/literal.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/MDBuilder.h>

#include <cmath>

namespace sot::graph {

using llvm::CmpInst;
namespace Intrinsic = llvm::Intrinsic;

unsigned Emitter::widthOf(const Value *value) {
  const auto *vector = llvm::dyn_cast<llvm::FixedVectorType>(value->getType());
  return vector ? vector->getNumElements() : 1;
}

llvm::Type *Emitter::typeOf(DType dtype, unsigned width) {
  llvm::Type *type = getIntNTy(dtype == DType::Bool ? 1 : 8 * itemSize(dtype));
  if (isFloat(dtype)) type = dtype == DType::F32 ? getFloatTy() : getDoubleTy();
  return width == 1 ? type : llvm::FixedVectorType::get(type, width);
}

Value *Emitter::literal(DType dtype, int64_t literal, unsigned width) {
  llvm::Type *type = typeOf(dtype, width);
  if (isFloat(dtype)) return llvm::ConstantFP::get(type, literalAsFloat(literal));
  return llvm::ConstantInt::get(type, literal, isSignedInteger(dtype));
}

Value *Emitter::widen(Value *value, unsigned width) {
  return widthOf(value) == width ? value : CreateVectorSplat(width, value);
}

Value *Emitter::lanesOf(Value *vector, unsigned first, unsigned width) {
  if (first == 0 && width == widthOf(vector)) return vector;
  llvm::SmallVector<int, 64> picks;
  for (unsigned lane = 0; lane < width; ++lane)
    picks.push_back(static_cast<int>((first + lane) % widthOf(vector)));
  return CreateShuffleVector(vector, picks);
}

Value *Emitter::join(llvm::ArrayRef<Value *> vectors) {
  if (vectors.size() == 1) return vectors[0];
  const size_t half = llvm::PowerOf2Ceil(vectors.size()) / 2;
  Value *low = join(vectors.take_front(half)), *high = join(vectors.drop_front(half));
  const auto picks = llvm::to_vector(llvm::seq(static_cast<int>(widthOf(low) + widthOf(high))));
  return CreateShuffleVector(low, lanesOf(high, 0, widthOf(low)), picks);
}

Value *Emitter::atEntry(llvm::function_ref<Value *()> make) {
  const InsertPointGuard guard(*this);
  llvm::BasicBlock &entry = GetInsertBlock()->getParent()->getEntryBlock();
  SetInsertPoint(&entry, entry.begin());
  return make();
}

Value *Emitter::constrained(Intrinsic::ID intrinsic, llvm::ArrayRef<Value *> operands) {
  return CreateConstrainedFPCall(
      Intrinsic::getDeclaration(GetInsertBlock()->getModule(), intrinsic, operands[0]->getType()),
      operands);
}

Value *Emitter::multiplyAdd(Value *a, Value *b, Value *c) {
  if (!target_.hasFma) return CreateFAdd(CreateFMul(a, b), c);
  if (getIsFPConstrained()) return constrained(Intrinsic::experimental_constrained_fma, {a, b, c});
  return CreateIntrinsic(Intrinsic::fma, a->getType(), {a, b, c});
}

Values Emitter::countedLoop(Value *begin, Value *end, int64_t step, const Values &initial,
                            llvm::function_ref<Values(Value *, const Values &)> body) {
  const auto *span = llvm::dyn_cast<llvm::ConstantInt>(CreateSub(end, begin));
  if (span && span->getSExtValue() <= 0) return initial;
  if (span && span->getSExtValue() <= step) return body(begin, initial);

  llvm::BasicBlock *before = GetInsertBlock();
  auto *head = llvm::BasicBlock::Create(Context, "", before->getParent());
  auto *after = llvm::BasicBlock::Create(Context);
  if (span)
    CreateBr(head);
  else
    CreateCondBr(CreateICmpSLT(begin, end), head, after);

  SetInsertPoint(head);
  auto startPhi = [&](Value *first) {
    llvm::PHINode *phi = CreatePHI(first->getType(), 2);
    phi->addIncoming(first, before);
    return phi;
  };
  llvm::PHINode *counter = startPhi(begin);
  Values carried;
  for (Value *value : initial) carried.push_back(startPhi(value));
  Values results = body(counter, carried);

  llvm::BasicBlock *latch = GetInsertBlock();
  Value *next = CreateNSWAdd(counter, getInt64(step));
  counter->addIncoming(next, latch);
  for (auto [phi, result] : llvm::zip(carried, results))
    llvm::cast<llvm::PHINode>(phi)->addIncoming(result, latch);
  CreateCondBr(CreateICmpSLT(next, end), head, after);

  after->insertInto(before->getParent());
  SetInsertPoint(after);
  if (span) return results;
  for (auto [result, first] : llvm::zip(results, initial)) {
    llvm::PHINode *phi = startPhi(first);
    phi->addIncoming(result, latch);
    result = phi;
  }
  return results;
}

void Emitter::whileLoop(const Values &initial, llvm::function_ref<Value *(const Values &)> test,
                        llvm::function_ref<Values()> body) {
  llvm::BasicBlock *before = GetInsertBlock();
  auto newBlock = [&] { return llvm::BasicBlock::Create(Context, "", before->getParent()); };
  llvm::BasicBlock *head = newBlock(), *pass = newBlock(), *after = newBlock();
  CreateBr(head);
  SetInsertPoint(head);
  Values carried;
  for (Value *first : initial) {
    carried.push_back(CreatePHI(first->getType(), 2));
    llvm::cast<llvm::PHINode>(carried.back())->addIncoming(first, before);
  }
  CreateCondBr(test(carried), pass, after);
  SetInsertPoint(pass);
  for (auto [phi, next] : llvm::zip(carried, body()))
    llvm::cast<llvm::PHINode>(phi)->addIncoming(next, GetInsertBlock());
  CreateBr(head);
  SetInsertPoint(after);
}

Values Emitter::branch(Value *condition, llvm::function_ref<Values(bool)> arm, bool isLikely) {
  auto newBlock = [&] {
    return llvm::BasicBlock::Create(Context, "", GetInsertBlock()->getParent());
  };
  llvm::BasicBlock *arms[] = {newBlock(), newBlock()}, *after = newBlock();
  CreateCondBr(condition, arms[0], arms[1],
               isLikely ? llvm::MDBuilder(Context).createLikelyBranchWeights() : nullptr);
  Values results[2];
  for (int side : {0, 1}) {
    SetInsertPoint(arms[side]);
    results[side] = arm(side == 0);
    arms[side] = GetInsertBlock();
    CreateBr(after);
  }
  SetInsertPoint(after);
  for (auto [result, other] : llvm::zip(results[0], results[1])) {
    llvm::PHINode *phi = CreatePHI(result->getType(), 2);
    phi->addIncoming(result, arms[0]);
    phi->addIncoming(other, arms[1]);
    result = phi;
  }
  return results[0];
}

Values Emitter::unlessAll(Value *condition, const Values &usual,
                          llvm::function_ref<Values()> rare) {
  return branch(
      widthOf(condition) > 1 ? CreateAndReduce(condition) : condition,
      [&](bool holds) { return holds ? usual : rare(); }, true);
}

Value *Emitter::firstSetBit(Value *bits) {
  return CreateZExtOrTrunc(CreateBinaryIntrinsic(Intrinsic::cttz, bits, getTrue()), getInt64Ty());
}

Value *Emitter::apply(Op op, DType dtype, Values operands) {
  unsigned width = 1;
  for (const Value *operand : operands) width = std::max(width, widthOf(operand));
  for (Value *&operand : operands) operand = widen(operand, width);
  Value *a = operands.front(), *b = operands.back();

  if (op == Op::Select) return CreateSelect(a, operands[1], b);
  if (op == Op::MulAdd) return multiplyAdd(a, operands[1], b);
  if (info(op).is(OpInfo::Libm)) return emitFunction(*this, op, a, b);
  if (info(op).is(OpInfo::Tests) && operands.size() == 2) return compare(op, dtype, a, b);
  if (op == Op::Minimum || op == Op::Maximum || op == Op::FMin || op == Op::FMax) {
    const bool wantsLess = op == Op::Minimum || op == Op::FMin;
    if (dtype == DType::Bool) return wantsLess ? CreateAnd(a, b) : CreateOr(a, b);
    Value *takeFirst = compare(wantsLess ? Op::Less : Op::Greater, dtype, a, b);
    Value *extreme = CreateSelect(takeFirst, a, b);
    if (!isFloat(dtype)) return extreme;
    // Apart from the comparison, the test for NaN does not delay a reduction's chain of extremes.
    Value *decisive = op == Op::Minimum || op == Op::Maximum ? a : b;
    return CreateSelect(CreateFCmpUNO(decisive, decisive), a, extreme);
  }
  return isFloat(dtype) ? applyFloat(op, a, b) : applyInteger(op, dtype, a, b);
}

Value *Emitter::combinePairwise(Op op, DType dtype, Values terms) {
  for (size_t gap = 1; gap < terms.size(); gap *= 2)
    for (size_t low = 0; low + gap < terms.size(); low += 2 * gap)
      terms[low] = apply(op, dtype, {terms[low], terms[low + gap]});
  return terms[0];
}

Value *Emitter::highProduct(Value *a, Value *b) {
  Value *wide = CreateZExt(a, getInt128Ty());
  return CreateTrunc(CreateLShr(CreateMul(wide, CreateZExt(b, getInt128Ty())), 64), getInt64Ty());
}

Value *Emitter::compare(Op op, DType dtype, Value *a, Value *b) {
  struct Row {
    Op op;
    CmpInst::Predicate onFloats, onUnsigned;
  };
  constexpr Row kRows[] = {
      {Op::Equal, CmpInst::FCMP_OEQ, CmpInst::ICMP_EQ},
      {Op::NotEqual, CmpInst::FCMP_UNE, CmpInst::ICMP_NE},
      {Op::Less, CmpInst::FCMP_OLT, CmpInst::ICMP_ULT},
      {Op::LessEqual, CmpInst::FCMP_OLE, CmpInst::ICMP_ULE},
      {Op::Greater, CmpInst::FCMP_OGT, CmpInst::ICMP_UGT},
      {Op::GreaterEqual, CmpInst::FCMP_OGE, CmpInst::ICMP_UGE},
  };
  const Row &row = *llvm::find_if(kRows, [&](const Row &other) { return other.op == op; });
  if (isFloat(dtype)) return CreateFCmp(row.onFloats, a, b);
  return CreateICmp(isSignedInteger(dtype) ? llvm::ICmpInst::getSignedPredicate(row.onUnsigned)
                                           : row.onUnsigned,
                    a, b);
}

Value *Emitter::applyInteger(Op op, DType dtype, Value *a, Value *b) {
  const bool isSigned = isSignedInteger(dtype);
  Value *zero = literal(dtype, 0, widthOf(a));
  switch (op) {
  case Op::Add: return CreateAdd(a, b);
  case Op::Sub: return CreateSub(a, b);
  case Op::Mul: return CreateMul(a, b);
  case Op::And: return CreateAnd(a, b);
  case Op::Or: return CreateOr(a, b);
  case Op::Xor: return CreateXor(a, b);
  case Op::Not: return CreateNot(a);
  case Op::Neg: return CreateNeg(a);
  case Op::Abs: return isSigned ? CreateBinaryIntrinsic(Intrinsic::abs, a, getFalse()) : a;
  case Op::Pow: return integerPower(isSigned, a, b);
  case Op::Sign: {
    Value *nonZero = CreateZExt(CreateICmpNE(a, zero), a->getType());
    return isSigned ? CreateOr(nonZero, CreateAShr(a, 8 * itemSize(dtype) - 1)) : nonZero;
  }
  case Op::ShiftLeft:
  case Op::ShiftRight: {
    Value *most = literal(dtype, 8 * itemSize(dtype) - 1, widthOf(a));
    Value *inRange = CreateICmpULE(b, most), *count = CreateSelect(inRange, b, most);
    if (op == Op::ShiftRight && isSigned) return CreateAShr(a, count);
    return CreateSelect(inRange, op == Op::ShiftLeft ? CreateShl(a, count) : CreateLShr(a, count),
                        zero);
  }
  default: return divideIntegers(op, isSigned, a, b);
  }
}

/// The size of a divisor, or 1 for 0, on which the processor would trap. Constants fold.
Value *Emitter::sizeOfDivisor(bool isSigned, Value *b) {
  if (isSigned) b = CreateSelect(CreateIsNeg(b), CreateNeg(b), b);
  return CreateSelect(CreateIsNull(b), llvm::ConstantInt::get(b->getType(), 1), b);
}

/// `size` over `sizeOfDivisor`. No vector divides, so a scalar divisor becomes Granlund and
/// Montgomery's multiplier, which is computed where the divisor is: outside the loops over `size`.
Value *Emitter::divideSizes(bool isSigned, Value *size, Value *b) {
  auto *scalar = llvm::dyn_cast_or_null<llvm::Instruction>(llvm::getSplatValue(b));
  const auto place = scalar ? scalar->getInsertionPointAfterDef() : std::nullopt;
  if (!place) return CreateUDiv(size, sizeOfDivisor(isSigned, b));
  const unsigned bits = scalar->getType()->getIntegerBitWidth();
  llvm::Type *wide = getIntNTy(2 * bits), *wides = size->getType()->getWithNewType(wide);
  const InsertPoint here = saveIP();
  SetInsertPoint(*place);
  Value *divisor = sizeOfDivisor(isSigned, scalar), *one = getIntN(bits, 1);
  Value *log =
      CreateSub(getIntN(bits, bits),
                CreateBinaryIntrinsic(Intrinsic::ctlz, CreateSub(divisor, one), getFalse()));
  divisor = CreateZExt(divisor, wide);
  Value *excess = CreateSub(CreateShl(CreateZExt(one, wide), CreateZExt(log, wide)), divisor);
  Value *factor =
      CreateAdd(CreateTrunc(CreateUDiv(CreateShl(excess, bits), divisor), one->getType()), one);
  Value *firstShift = CreateBinaryIntrinsic(Intrinsic::umin, log, one),
        *lastShift = CreateSub(log, firstShift);
  restoreIP(here);

  auto all = [&](Value *value) { return widen(value, widthOf(size)); };
  Value *product = CreateMul(CreateZExt(size, wides), CreateZExt(all(factor), wides));
  Value *high = CreateTrunc(CreateLShr(product, bits), size->getType());
  return CreateLShr(CreateAdd(high, CreateLShr(CreateSub(size, high), all(firstShift))),
                    all(lastShift));
}

Value *Emitter::divideIntegers(Op op, bool isSigned, Value *a, Value *b) {
  Value *quotient = nullptr;
  if (isSigned) {
    // All ones where the quotient is negative. Then floor(a / b) is ~((|a| - 1) / |b|).
    Value *sign =
        CreateSExt(CreateAnd(CreateIsNeg(CreateXor(a, b)), CreateIsNotNull(a)), a->getType());
    Value *size = CreateBinaryIntrinsic(Intrinsic::abs, a, getFalse());
    const bool floors = op == Op::FloorDiv || op == Op::FloorMod;
    quotient = CreateXor(divideSizes(true, floors ? CreateAdd(size, sign) : size, b), sign);
    if (!floors) quotient = CreateSub(quotient, sign);
  } else {
    quotient = divideSizes(false, a, b);
  }
  Value *result =
      op == Op::FloorMod || op == Op::TruncMod ? CreateSub(a, CreateMul(quotient, b)) : quotient;
  return CreateSelect(CreateIsNull(b), llvm::Constant::getNullValue(a->getType()), result);
}

Value *Emitter::integerPower(bool isSigned, Value *base, Value *exponent) {
  llvm::Type *type = base->getType();
  auto number = [&](int64_t value) { return llvm::ConstantInt::getSigned(type, value); };
  Value *negative =
      isSigned ? CreateICmpSLT(exponent, number(0)) : CreateICmpNE(number(0), number(0));
  // Of a negative exponent only the parity matters.
  Value *bits = CreateSelect(negative, CreateAnd(exponent, 1), exponent);
  Value *all = CreateZExt(widthOf(bits) > 1 ? CreateOrReduce(bits) : bits, getInt64Ty());
  Value *rounds = CreateSub(getInt64(64), CreateBinaryIntrinsic(Intrinsic::ctlz, all, getFalse()));
  const Values last = countedLoop(
      getInt64(0), rounds, 1, {number(1), base, bits}, [&](Value *, const Values &state) {
        Value *product = state[0], *square = state[1], *left = state[2];
        Value *odd = CreateICmpNE(CreateAnd(left, 1), number(0));
        return Values{CreateSelect(odd, CreateMul(product, square), product),
                      CreateMul(square, square), CreateLShr(left, 1)};
      });
  Value *isUnit = CreateOr(CreateICmpEQ(base, number(1)), CreateICmpEQ(base, number(-1)));
  return CreateSelect(CreateAnd(negative, CreateNot(isUnit)), number(0), last[0]);
}

Value *Emitter::applyFloat(Op op, Value *a, Value *b) {
  switch (op) {
  case Op::Add: return CreateFAdd(a, b);
  case Op::Sub: return CreateFSub(a, b);
  case Op::Mul: return CreateFMul(a, b);
  case Op::Div: return CreateFDiv(a, b);
  case Op::Neg: return CreateFNeg(a);
  case Op::Abs: return abs(a);
  case Op::CopySign: return CreateCopySign(a, b);
  case Op::Floor: return CreateUnaryIntrinsic(Intrinsic::floor, a);
  case Op::Ceil: return CreateUnaryIntrinsic(Intrinsic::ceil, a);
  case Op::Trunc: return CreateUnaryIntrinsic(Intrinsic::trunc, a);
  case Op::Rint: return CreateUnaryIntrinsic(Intrinsic::rint, a);
  case Op::Pow: return emitFunction(*this, op, a, b);
  case Op::IsNan: return CreateFCmpUNO(a, a);
  case Op::IsInf: return CreateFCmpOEQ(abs(a), like(a, HUGE_VAL));
  // LLVM would take a comparison with infinity to the integer unit.
  case Op::IsFinite:
    return CreateFCmpOLE(
        abs(a),
        llvm::ConstantFP::get(a->getType(), llvm::APFloat::getLargest(
                                                a->getType()->getScalarType()->getFltSemantics())));
  case Op::SignBit: return CreateIsNeg(CreateBitCast(a, bitsTypeOf(a)));
  case Op::Sign: {
    Value *unit =
        CreateSelect(CreateFCmpOEQ(a, like(a, 0)), like(a, 0), CreateCopySign(like(a, 1), a));
    return CreateSelect(CreateFCmpUNO(a, a), a, unit);
  }
  case Op::Sqrt:
    if (!getIsFPConstrained()) return CreateUnaryIntrinsic(Intrinsic::sqrt, a);
    return constrained(Intrinsic::experimental_constrained_sqrt, a);
  default: return divideFloats(op, a, b);
  }
}

/// Python's algorithm, which NumPy and PyTorch follow.
Value *Emitter::divideFloats(Op op, Value *a, Value *b) {
  if (op == Op::TruncDiv) return applyFloat(Op::Trunc, CreateFDiv(a, b), nullptr);
  Value *zero = like(a, 0), *rest = emitFmod(*this, a, b);
  if (op == Op::TruncMod) return rest;

  Value *exact = CreateFCmpOEQ(rest, zero);
  Value *roundedUp =
      CreateAnd(CreateNot(exact), CreateXor(CreateFCmpOLT(b, zero), CreateFCmpOLT(rest, zero)));
  if (op == Op::FloorMod)
    return CreateSelect(exact, CreateCopySign(zero, b),
                        CreateFAdd(rest, CreateSelect(roundedUp, b, zero)));

  auto oneIf = [&](Value *condition) { return CreateSelect(condition, like(a, 1), zero); };
  Value *ratio = CreateFDiv(a, b);
  Value *nearlyWhole = CreateFSub(CreateFDiv(CreateFSub(a, rest), b), oneIf(roundedUp));
  Value *whole = applyFloat(Op::Floor, nearlyWhole, nullptr);
  whole = CreateFAdd(whole, oneIf(CreateFCmpOGT(CreateFSub(nearlyWhole, whole), like(a, 0.5))));
  whole = CreateSelect(CreateFCmpOEQ(nearlyWhole, zero), CreateCopySign(zero, ratio), whole);
  return CreateSelect(CreateFCmpOEQ(b, zero), ratio, whole);
}

/// Goes through the types that compiled C does, so that small negative numbers wrap around as they
/// do in the frameworks.
Value *Emitter::floatToInteger(Value *value, DType to) {
  llvm::Type *type = typeOf(to, widthOf(value));
  if (to != DType::U64) {
    const DType via = to == DType::I64 || to == DType::U32 ? DType::I64 : DType::I32;
    return CreateTrunc(CreateFreeze(CreateFPToSI(value, typeOf(via, widthOf(value)))), type);
  }
  Value *zero = like(value, 0), *negative = CreateFCmpOLT(value, zero);
  return CreateFreeze(CreateOr(CreateFPToSI(CreateSelect(negative, value, zero), type),
                               CreateFPToUI(CreateSelect(negative, zero, value), type)));
}

Value *Emitter::cast(Value *value, DType from, DType to) {
  const unsigned width = widthOf(value);
  llvm::Type *type = typeOf(to, width);
  if (from == to) return value;
  if (isHalf(from)) return cast(fromHalf(value, from), DType::F32, to);
  if (isHalf(to))
    return toHalf(from == DType::F64 ? roundToOdd(value) : cast(value, from, DType::F32), to);
  if (to == DType::Bool) return compare(Op::NotEqual, from, value, literal(from, 0, width));
  if (isFloat(from) && !isFloat(to)) return floatToInteger(value, to);
  if (isFloat(from))
    return to == DType::F64 ? CreateFPExt(value, type) : CreateFPTrunc(value, type);
  if (!isFloat(to)) return CreateIntCast(value, type, isSignedInteger(from));
  if (from == DType::Bool)
    return CreateSelect(value, literal(to, floatLiteral(to, 1), width), literal(to, 0, width));
  return isSignedInteger(from) ? CreateSIToFP(value, type) : CreateUIToFP(value, type);
}

} // namespace sot::graph
