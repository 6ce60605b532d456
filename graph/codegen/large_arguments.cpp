#include "graph/codegen/large_arguments.h"

#include <llvm/IR/Module.h>

#include <numbers>

namespace sot::graph::reals {
namespace {

/// The bits of 2 / pi, after a word of zeros.
constexpr uint64_t kTwoOverPi[] = {0,
                                   0xa2f9836e4e441529,
                                   0xfc2757d1f534ddc0,
                                   0xdb6295993c439041,
                                   0xfe5163abdebbc561,
                                   0xb7246e3a424dd2e0,
                                   0x06492eea09d1921c,
                                   0xfe1deb1cb129a73e,
                                   0xe88235f52ebb4484,
                                   0xe99c7026b45f7e41,
                                   0x3991d639835339f4,
                                   0x9c845f8bbdf9283b,
                                   0x1ff897ffde05980f,
                                   0xef2f118b5a0a6d1f,
                                   0x6d367ecf27cb09b7,
                                   0x4f463f669e5fea2d,
                                   0x7527bac7ebe5f17b,
                                   0x3d0739f78a5292ea,
                                   0x6bfb5fb11f8d5d08,
                                   0x56033046fc7b6bab};

Value *bitsOfTwoOverPi(Emitter &emit) {
  llvm::Module &module = *emit.GetInsertBlock()->getModule();
  llvm::Constant *words = llvm::ConstantDataArray::get(emit.getContext(), kTwoOverPi);
  return module.getOrInsertGlobal("two_over_pi", words->getType(), [&] {
    return new llvm::GlobalVariable(module, words->getType(), true,
                                    llvm::GlobalValue::InternalLinkage, words, "two_over_pi");
  });
}

} // namespace

/// Payne and Hanek's method. The earlier bits of 2 / pi only add whole turns, so the mantissa is
/// multiplied by the next 192. That leaves 126 bits of a quarter turn, of which 61 may cancel.
Values lessManyQuarterTurns(Real angle) {
  Emitter &emit = *angle.emit;
  constexpr uint64_t kHiddenBit = uint64_t{1} << 52;
  // The angle is its mantissa times 2^(exponent - 1075), and bit 1 of 2 / pi is bit 64 of the
  // table.
  constexpr uint64_t kFirstBit = 1075 - 62;
  Value *mantissa = emit.CreateOr(emit.CreateAnd(angle.bits(), kHiddenBit - 1), kHiddenBit);
  Value *position = emit.CreateSub(emit.CreateLShr(angle.bits(), 52), emit.getInt64(kFirstBit));
  Value *start =
      emit.CreateGEP(emit.getInt64Ty(), bitsOfTwoOverPi(emit), emit.CreateLShr(position, 6));
  Value *shift = emit.CreateAnd(position, 63);
  auto word = [&](uint64_t number) {
    return emit.CreateLoad(emit.getInt64Ty(),
                           emit.CreateConstGEP1_64(emit.getInt64Ty(), start, number));
  };
  auto window = [&](uint64_t number) {
    Value *before = emit.CreateShl(word(number), shift),
          *after = emit.CreateLShr(word(number + 1), 1);
    return emit.CreateOr(before, emit.CreateLShr(after, emit.CreateXor(shift, 63)));
  };
  Value *middle = window(1), *carried = emit.highProduct(mantissa, window(2));
  Value *low = emit.CreateAdd(emit.CreateMul(mantissa, middle), carried);
  Value *high = emit.CreateMul(mantissa, window(0));
  high = emit.CreateAdd(high, emit.highProduct(mantissa, middle));
  high = emit.CreateAdd(high, emit.CreateZExt(emit.CreateICmpULT(low, carried), emit.getInt64Ty()));

  // Read as signed, the fraction is the distance from the nearest whole number.
  Value *quarters = emit.CreateLShr(emit.CreateAdd(high, emit.getInt64(uint64_t{1} << 61)), 62);
  Value *coarse = emit.CreateShl(high, 2);
  coarse = emit.CreateOr(coarse, emit.CreateLShr(low, 62));
  const Real fine = angle.with(emit.cast(emit.CreateShl(low, 2), DType::U64, DType::F64));
  const Real fraction =
      multiplyAdd(fine, 0x1p-64, angle.with(emit.cast(coarse, DType::I64, DType::F64)));
  return {(fraction * (0x1p-65 * std::numbers::pi)).value, quarters};
}

/// Long division. Each subtraction is of numbers within a factor of two, and so is exact.
Real longRemainder(Real size, Real divisor) {
  Emitter &emit = *size.emit;
  Real part = divisor;
  emit.whileLoop(
      {divisor.value},
      [&](const Values &carried) {
        part.value = carried[0];
        return (size >= part + part).value;
      },
      [&] { return Values{(part + part).value}; });
  emit.whileLoop(
      {size.value, part.value},
      [&](const Values &carried) {
        size.value = carried[0];
        part.value = carried[1];
        return (size >= divisor).value;
      },
      [&] { return Values{choose(size >= part, size - part, size).value, (part * 0.5).value}; });
  return size;
}

} // namespace sot::graph::reals
