// Conversions to and from float16 and bfloat16, which kernels hold as their 16 bits. Those that the
// processor does are never constrained: LLVM 19 crashes on that for x86's vectors, and the
// instructions raise their exceptions all the same.

#include "graph/codegen/emitter.h"

#include <cfloat>

namespace sot::graph {
namespace {

// As bits of an f32.
constexpr uint32_t kSign = 0x8000'0000, kInfinity = 0x7f80'0000;
/// The least normal f16, the least number that overflows an f16, and the difference of the biases.
constexpr uint32_t kLeastNormal = 113 << 23, kTooGreat = 0x477f'f000, kRebias = 112 << 23;
/// The number of mantissa bits that an f16 lacks.
constexpr int kDropped = 13;

Value *bitsLike(const Value *model, uint64_t bits) {
  return llvm::ConstantInt::get(model->getType(), bits);
}

/// Drops the low `count` bits, rounding to the nearest and ties to even.
Value *roundOff(Emitter &emit, Value *bits, int count) {
  Value *odd = emit.CreateAnd(emit.CreateLShr(bits, count), 1);
  Value *belowHalf = bitsLike(bits, (1U << (count - 1)) - 1);
  return emit.CreateLShr(emit.CreateAdd(emit.CreateAdd(bits, belowHalf), odd), count);
}

} // namespace

Value *Emitter::fromHalf(Value *value, DType from) {
  llvm::Type *type = typeOf(DType::F32, widthOf(value));
  if (from == DType::F16 && target_.convertsHalves)
    return CreateCast(llvm::Instruction::FPExt,
                      CreateBitCast(value, type->getWithNewType(getHalfTy())), type);
  Value *bits = CreateZExt(value, typeOf(DType::U32, widthOf(value)));
  if (from == DType::BF16) return CreateBitCast(CreateShl(bits, 16), type);

  Value *size = CreateAnd(bits, 0x7fff), *moved = CreateShl(size, kDropped);
  Value *count = CreateSIToFP(size, type);
  Value *subnormal = CreateBitCast(CreateFMul(count, like(count, 0x1p-24)), bits->getType());
  Value *result = CreateSelect(CreateICmpSLT(size, bitsLike(bits, 0x400)), subnormal,
                               CreateAdd(moved, bitsLike(bits, kRebias)));
  result =
      CreateSelect(CreateICmpSLT(size, bitsLike(bits, 0x7c00)), result, CreateOr(moved, kInfinity));
  return CreateBitCast(CreateOr(result, CreateAnd(CreateShl(bits, 16), kSign)), type);
}

/// An f32 that rounds to any narrower type as the f64 itself would: the neighbour with an odd
/// mantissa, unless it is exact.
Value *Emitter::roundToOdd(Value *value) {
  Value *nearest = cast(value, DType::F64, DType::F32);
  Value *back = cast(nearest, DType::F32, DType::F64);
  Value *bits = CreateBitCast(nearest, bitsTypeOf(nearest));
  bits = CreateSub(bits, CreateZExt(CreateFCmpOGT(abs(back), abs(value)), bits->getType()));
  bits = CreateOr(bits, CreateZExt(CreateFCmpONE(back, value), bits->getType()));
  return CreateBitCast(bits, nearest->getType());
}

Value *Emitter::toHalf(Value *value, DType to) {
  llvm::Type *type = typeOf(to, widthOf(value));
  if (to == DType::F16 ? target_.convertsHalves : target_.convertsBfloats) {
    llvm::Type *half = type->getWithNewType(to == DType::F16 ? getHalfTy() : getBFloatTy());
    return CreateBitCast(CreateCast(llvm::Instruction::FPTrunc, value, half), type);
  }
  Value *bits = CreateBitCast(value, bitsTypeOf(value)), *isNan = CreateFCmpUNO(value, value);
  if (to == DType::BF16)
    return CreateTrunc(CreateSelect(isNan, bitsLike(bits, 0x7fc0), roundOff(*this, bits, 16)),
                       type);

  Value *size = CreateAnd(bits, ~kSign);
  Value *isSmall = CreateICmpSLT(size, bitsLike(bits, kLeastNormal));
  Value *isGreat = CreateICmpSGE(size, bitsLike(bits, kTooGreat));
  // Next to one half, f32 numbers are spaced as the subnormal f16 numbers are.
  Value *half = like(value, 0.5), *small = CreateSelect(isSmall, abs(value), like(value, 0));
  Value *shifted = CreateFAdd(small, half);
  if (getIsFPConstrained()) {
    // Squaring these raises what the conversion should.
    Value *overflows = CreateAnd(isGreat, CreateICmpSLT(size, bitsLike(bits, kInfinity)));
    Value *underflows = CreateFCmpONE(CreateFSub(shifted, half), small);
    Value *signal = CreateSelect(overflows, like(value, FLT_MAX),
                                 CreateSelect(underflows, like(value, FLT_MIN), half));
    CreateFMul(signal, signal);
  }
  Value *result = CreateSelect(
      isSmall,
      CreateSub(CreateBitCast(shifted, bits->getType()), CreateBitCast(half, bits->getType())),
      roundOff(*this, CreateSub(size, bitsLike(bits, kRebias)), kDropped));
  result = CreateSelect(isGreat, bitsLike(bits, 0x7c00), result);
  result = CreateSelect(isNan, bitsLike(bits, 0x7e00), result);
  return CreateTrunc(CreateOr(result, CreateLShr(CreateAnd(bits, kSign), 16)), type);
}

} // namespace sot::graph
