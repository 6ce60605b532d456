// Transcendental functions. They are inline, since a call spills every vector register, and since
// no library of vector functions can be linked statically from the distributions' packages. Most
// have a formula for ordinary arguments, and leave the rarest lanes to the C library, which then
// also raises the exceptions. Without FMA, it takes all their lanes. Where there is no C library,
// the formulas reach further, and `atExtremes` has the rest.

#include "graph/codegen/math.h"

#include "graph/codegen/large_arguments.h"
#include "graph/codegen/real.h"
#include "graph/codegen/series.h"

#include <llvm/IR/Module.h>

#include <dlfcn.h>
#include <numbers>

namespace sot::graph::reals {
namespace {

using Operands = llvm::SmallVector<Real, 2>;

llvm::ArrayRef<double> arrayOf(std::span<const double> list) { return {list.data(), list.size()}; }

Real series(Real x, llvm::ArrayRef<double> single, llvm::ArrayRef<double> wide) {
  return polynomial(x, x.isSingle() ? single : wide);
}

/// A constant in twice the precision of an f64.
struct Precise {
  double high, low;

  Pair like(Real x) const {
    const double rounded = x.isSingle() ? static_cast<float>(high) : high;
    return {x.filled(rounded), x.filled(high - rounded + low)};
  }
};

constexpr Precise kLn2{std::numbers::ln2, 2.3190468138462996e-17},
    kLog2OfE{std::numbers::log2e, 2.0355273740931033e-17},
    kLog10Of2{0.3010299956639812, -2.8037281277851704e-18},
    kLog10OfE{std::numbers::log10e, 1.098319650216765e-17},
    kTwoThirds{2.0 / 3, 3.700743415417188e-17};

double leastNormal(Real x) { return std::ldexp(1, 1 - x.format().bias); }
/// A sum of a few squares of numbers below this is finite.
double greatestRoot(Real x) { return std::ldexp(1, x.format().bias / 2 - 1); }

/// The C library's function, one lane at a time, in place of `others` where it is `wanted`.
Value *callLibrary(llvm::StringRef name, const Operands &operands, Value *wanted, Value *others) {
  Emitter &emit = *operands[0].emit;
  llvm::Type *type = operands[0].value->getType(), *element = type->getScalarType();
  const llvm::FunctionCallee function = emit.GetInsertBlock()->getModule()->getOrInsertFunction(
      name.str() + (operands[0].isSingle() ? "f" : ""),
      llvm::FunctionType::get(element, std::vector(operands.size(), element), false));
  auto spill = [&](Value *value) {
    Value *slot = emit.atEntry([&] { return emit.CreateAlloca(value->getType()); });
    emit.CreateStore(value, slot);
    return slot;
  };
  Values slots;
  for (const Real &operand : operands) slots.push_back(spill(operand.value));
  Value *results = spill(others);
  Value *all = emit.CreateBitCast(wanted, emit.getIntNTy(Emitter::widthOf(others))),
        *left = nullptr;
  emit.whileLoop(
      {all}, [&](const Values &carried) { return emit.CreateIsNotNull(left = carried[0]); },
      [&] {
        Value *lane = emit.firstSetBit(left);
        Values arguments;
        for (Value *slot : slots)
          arguments.push_back(emit.CreateLoad(element, emit.CreateGEP(element, slot, lane)));
        llvm::CallInst *result = emit.CreateCall(function, arguments);
        result->setDoesNotThrow();
        emit.CreateStore(result, emit.CreateGEP(element, results, lane));
        return Values{
            emit.CreateAnd(left, emit.CreateSub(left, llvm::ConstantInt::get(left->getType(), 1)))};
      });
  return emit.CreateLoad(type, results);
}

Truth isWhole(Real x) { return equal(unary(Op::Trunc, x), x); }

/// The results at gaps in the data, outside a function's domain and at its poles. Each is a
/// quotient, whose division also raises the right exception.
class SpecialCases {
public:
  SpecialCases(Op op, Real x, Real y)
      : lanes(isNan(x)), numerator(choose(lanes, x, 0)), denominator(x.filled(1)) {
    const Real size = magnitude(x);
    const Truth isInfinite = equal(size, HUGE_VAL);
    switch (op) {
    case Op::Log:
    case Op::Log2:
    case Op::Log10:
    case Op::Log1p: {
      const double pole = op == Op::Log1p ? -1 : 0;
      add(equal(x, HUGE_VAL), x, 1);
      add(equal(x, pole), -1, 0);
      add(x < pole, 0, 0);
      break;
    }
    case Op::Acosh: add(x < 1, 0, 0); break;
    case Op::Atanh: add(equal(size, 1), x, 0); [[fallthrough]];
    case Op::Asin:
    case Op::Acos: add(size > 1, 0, 0); break;
    case Op::Sin:
    case Op::Cos:
    case Op::Tan: add(isInfinite, 0, 0); break;
    case Op::TruncMod:
      add(equal(magnitude(y), HUGE_VAL), x, 1);
      add((isInfinite | equal(y, 0)) & !isNan(x), 0, 0);
      [[fallthrough]];
    case Op::Atan2: add(isNan(y), y, 1); break;
    case Op::Hypot:
      add(isNan(y), y, 1);
      add(isInfinite | equal(magnitude(y), HUGE_VAL), HUGE_VAL, 1);
      break;
    case Op::Pow: addPowers(x, y); break;
    default: break;
    }
  }

  Real values() const { return numerator / denominator; }

  Truth lanes;

private:
  /// Overrides the earlier cases.
  void add(Truth where, Term above, Term below) {
    lanes = lanes | where;
    numerator = choose(where, numerator.with(above.like(numerator)), numerator);
    denominator = choose(where, denominator.with(below.like(denominator)), denominator);
  }

  void addPowers(Real x, Real y) {
    const Truth isLimit = (equal(x, 0) | !isFinite(x)) & isFinite(y);
    const Real base = choose(isWhole(choose(isWhole(y), y, 0) * 0.5), magnitude(x), x);
    add(isLimit & (y > 0), base, 1);
    add(isLimit & (y < 0), 1, base);
    add(equal(y, 0), 1, 1);
    add((x < 0) & isFinite(x) & isFinite(y) & !isWhole(y), 0, 0);
  }

  Real numerator, denominator;
};

/// Stands in for the C library, given what the formula made of operands that are neither ordinary
/// nor special.
Real atExtremes(Op op, Real x, Real y, Real byFormula);

/// One application of the function that the C library has for `op`.
class Application {
public:
  Application(Op op, Operands operands)
      : op_(op), name_(op == Op::TruncMod ? "fmod" : info(op).name),
        operands_(std::move(operands)) {}

  Real byLibrary() const {
    const Real x = operands_[0];
    Value *all = x.emit->literal(DType::Bool, 1, Emitter::widthOf(x.value));
    return x.with(callLibrary(name_, operands_, all, x.value));
  }

  /// Takes the lanes that are `ordinary` from `formula`. There, the others become `harmless` if
  /// exceptions are watched.
  template <typename Formula> Real by(Truth ordinary, double harmless, Formula formula) const {
    auto tamed = [&](Real x) {
      return x.emit->getIsFPConstrained() ? choose(ordinary, x, harmless) : x;
    };
    if constexpr (std::is_invocable_v<Formula, Real>)
      return patched(formula(tamed(operands_[0])), ordinary);
    else
      return patched(formula(tamed(operands_[0]), tamed(operands_[1])), ordinary);
  }

  Real patched(Real result, Truth ordinary) const {
    Emitter &emit = *result.emit;
    auto patch = [&] {
      const SpecialCases special(op_, operands_.front(), operands_.back());
      if (!emit.hasMathLibrary()) {
        const Real extreme = atExtremes(op_, operands_.front(), operands_.back(), result);
        return Values{choose(special.lanes, special.values(), extreme).value};
      }
      return Values{callLibrary(name_, operands_, (!(ordinary | special.lanes)).value,
                                choose(special.lanes, special.values(), result).value)};
    };
    return result.with(emit.unlessAll(ordinary.value, {result.value}, patch)[0]);
  }

private:
  Op op_;
  llvm::StringRef name_;
  Operands operands_;
};

/// The whole number nearest to a product, and an integer with it plus `offset` in the low bits.
struct Nearest {
  Real whole;
  Value *bits;
};

Nearest nearestTo(Real x, double factor, int offset) {
  // Adding this much rounds to a whole number.
  const double shifter = std::ldexp(1.5, x.format().mantissaBits) + offset;
  const Real shifted = multiplyAdd(x, factor, shifter);
  return {shifted - shifter, shifted.bits()};
}

Real powerOfTwo(Real like, Value *biasedExponent) {
  return like.fromBits(like.emit->CreateShl(biasedExponent, like.format().mantissaBits));
}

/// `x` times 2^n, given n plus twice the bias. 2^n may be out of range, so it comes in two halves.
Real scaledInHalves(Real x, Value *bits) {
  Value *half = x.emit->CreateLShr(bits, 1);
  for (Value *exponent : {half, x.emit->CreateSub(bits, half)}) x = x * powerOfTwo(x, exponent);
  return x;
}

Real lessMultipleOfLn2(Real x, Real n) {
  return multiplyAdd(n, -x.format().ln2Low, multiplyAdd(n, -x.format().ln2High, x));
}

/// Exp or Exp2 of any argument, within 1.5 units in the last place.
Real exponential(Real x, Op op = Op::Exp) {
  const ExpConstants &c = x.format();
  const double unit = op == Op::Exp ? 1 : std::numbers::log2e;
  const Real zero = x.filled(0);
  const Truth tooLow = x < c.lowest * unit;
  Real clamped = atMost(x, c.highest * unit), replacement = zero;
  Truth skipped = tooLow;
  if (x.emit->getIsFPConstrained()) {
    // Finite arguments must overflow or underflow for real, and infinite ones must not.
    skipped = equal(magnitude(x), HUGE_VAL);
    replacement = choose(tooLow, zero, x);
    clamped = choose(tooLow, x.filled(c.lowest * unit), clamped);
  }
  clamped = choose(skipped, zero, clamped);

  const auto [n, bits] = nearestTo(clamped, std::numbers::log2e / unit, 2 * c.bias);
  const Real result =
      polynomial(op == Op::Exp ? lessMultipleOfLn2(clamped, n) : (clamped - n) * std::numbers::ln2,
                 arrayOf(c.series));
  return choose(skipped, replacement, scaledInHalves(result, bits));
}

/// For arguments whose exponential is a normal number.
Real expm1InRange(Real x) {
  const auto [n, bits] = nearestTo(x, std::numbers::log2e, x.format().bias);
  const Real rest = lessMultipleOfLn2(x, n), scale = powerOfTwo(x, bits);
  return multiplyAdd(rest * polynomial(rest, arrayOf(x.format().series).drop_back()), scale,
                     scale - 1);
}

Real hyperbolicTangent(Real x) {
  const Real size = atMost(magnitude(x), 20), e = expm1InRange(size + size);
  return withSignOf(e / (e + 2), x);
}

Real hyperbolic(Op op, Real x) {
  const Real e = expm1InRange(magnitude(x)), ratio = e / (e + 1);
  return op == Op::Cosh ? multiplyAdd(e * 0.5, ratio, 1) : withSignOf((e + ratio) * 0.5, x);
}

/// -expm1(log erfc |x|), which takes half the work of `errorFunction`.
Real singleErf(Real x) {
  const Real size = atMost(magnitude(x), 4);
  return withSignOf(expm1InRange(multiplyAdd(polynomial(size, kLogErfc32), size, -size)), x);
}

Real errorFunction(Op op, Real x) {
  const double saturated = op == Op::Erf ? 6 : x.isSingle() ? 11 : 28;
  const Real size = atMost(magnitude(x), saturated);
  const auto [square, lost] = exactProduct(size, size);
  const Real near = withSignOf(size * series(square, kErf32, kErf64), x);
  const Real scaled = series((size - 3) / (size + 3), kErfc32, kErfc64) / (size + 0.5);
  const Real tail = multiplyAdd(scaled, -lost, scaled) * exponential(-square);
  if (op == Op::Erf) return choose(size < 0.5, near, withSignOf(1 - tail, x));
  return choose(size < 0.5, 1 - near, choose(x < 0, 2 - tail, tail));
}

/// A positive normal number as 2^exponent (1 + fraction), with that sum between sqrt(1/2) and
/// sqrt(2). Without the C library, also a subnormal one.
struct Octave {
  Real exponent, fraction;
};

Octave octaveOf(Real x) {
  Emitter &emit = *x.emit;
  const int mantissaBits = x.format().mantissaBits;
  // AVX2 cannot convert an i64, but the low bits of this number count in ones.
  const double counter = std::ldexp(1, mantissaBits);
  Real zero = x.filled(counter + x.format().bias);
  if (!emit.hasMathLibrary()) {
    const Truth isSubnormal = x < leastNormal(x);
    zero = choose(isSubnormal, zero + mantissaBits, zero);
    x = choose(isSubnormal, x * counter, x);
  }
  Value *lowest = x.filled(std::numbers::sqrt2 / 2).bits();
  Value *moved = emit.CreateAdd(x.bits(), emit.CreateSub(x.filled(1).bits(), lowest));
  Value *mantissa = emit.CreateAnd(moved, (uint64_t{1} << mantissaBits) - 1);
  Value *counted = emit.CreateOr(emit.CreateLShr(moved, mantissaBits), x.filled(counter).bits());
  return {x.fromBits(counted) - zero, x.fromBits(emit.CreateAdd(mantissa, lowest)) - 1};
}

/// log(1 + f) - f + `extra`, from log(1 + f) = 2 atanh(f / (2 + f)).
Real logarithmTail(Real f, Real extra) {
  const Real s = f / (f + 2), z = s * s, half = f * 0.5 * f;
  const Real rest = f.isSingle() ? shallowPolynomial(z, kAtanh32) : shallowPolynomial(z, kAtanh64);
  return multiplyAdd(s * z, rest, multiplyAdd(s, half, extra - half));
}

Real naturalLogarithm(const Octave &x, Real extra) {
  const auto [high, low] = kLn2.like(extra);
  const Real tail = logarithmTail(x.fraction, multiplyAdd(x.exponent, low, extra));
  return multiplyAdd(x.exponent, high, x.fraction + tail);
}

Real logarithm(Real x, Op op = Op::Log) {
  const Octave parts = octaveOf(x);
  if (op == Op::Log) return naturalLogarithm(parts, x.filled(0));
  // The small terms come first, so that only the last rounding counts at a power of the base.
  const auto [high, low] = (op == Op::Log2 ? kLog2OfE : kLog10OfE).like(x);
  const Real rest =
      multiplyAdd(logarithmTail(parts.fraction, x.filled(0)), high, parts.fraction * low);
  if (op == Op::Log2) return parts.exponent + multiplyAdd(parts.fraction, high, rest);
  const Pair step = kLog10Of2.like(x);
  return multiplyAdd(
      parts.exponent, step.high,
      multiplyAdd(parts.fraction, high, multiplyAdd(parts.exponent, step.low, rest)));
}

Real logarithmOfOnePlus(Real x) {
  const Real sum = x + 1, lost = (x - (sum - 1)) / sum;
  return withSignOf(naturalLogarithm(octaveOf(sum), lost), x);
}

Real inverseHyperbolic(Op op, Real x) {
  if (op == Op::Acosh) return logarithmOfOnePlus((x - 1) + squareRoot((x - 1) * (x + 1)));
  const Real size = magnitude(x);
  if (op == Op::Atanh) return withSignOf(logarithmOfOnePlus((size + size) / (1 - size)) * 0.5, x);
  const Real excess = size / (squareRoot(multiplyAdd(size, size, 1)) + 1);
  return withSignOf(logarithmOfOnePlus(multiplyAdd(size, excess, size)), x);
}

/// For a positive normal f64, with a relative error below 2^-64.
Pair preciseLogarithm(Real x) {
  const auto [exponent, f] = octaveOf(x);
  const Pair divisor = exactSum(x.filled(2), f);
  const Real inverse = 1 / divisor.high, s = f * inverse;
  const Real lost = multiplyAdd(-s, divisor.low, multiplyAdd(-s, divisor.high, f)) * inverse;
  const Pair square = exactProduct(s, s), cube = exactProduct(square.high, s);
  const Pair cubic = exactProduct(cube.high, kTwoThirds.high);
  const Pair near = exactSum(s + s, cubic.high);
  const Pair whole = exactSum(exponent * kExp64.ln2High, near.high);

  const Real slope = multiplyAdd(square.high, square.high, square.high) + 1;
  Real low = multiplyAdd(lost + lost, slope, cubic.low + near.low + whole.low);
  low = multiplyAdd(multiplyAdd(square.low, s, cube.low), kTwoThirds.high, low);
  low = multiplyAdd(exponent, kExp64.ln2Low, low);
  const Real later = multiplyAdd(square.high, polynomial(square.high, kAtanhTail), kTwoThirds.low);
  return exactSum(whole.high, multiplyAdd(cube.high, later, low));
}

/// For a normal f64 result, or any without the C library. The error before the last rounding is
/// below half a unit.
Real preciseExponential(const Pair &x) {
  const bool isNormal = x.high.emit->hasMathLibrary();
  const auto [n, bits] = nearestTo(x.high, std::numbers::log2e, (isNormal ? 1 : 2) * kExp64.bias);
  const auto [r, lost] =
      exactSum(multiplyAdd(n, -kExp64.ln2High, x.high), multiplyAdd(n, -kExp64.ln2Low, x.low));
  const Pair linear = exactSum(r.filled(1), r);
  const Real rest = multiplyAdd(r * r, polynomial(r, arrayOf(kExp64.series).drop_back(2)),
                                multiplyAdd(lost, linear.high, linear.low));
  const Real sum = linear.high + rest;
  return isNormal ? sum * powerOfTwo(r, bits) : scaledInHalves(sum, bits);
}

/// For an f32 result, computed in f64 with only as many terms as that needs.
Real singlePower(Real x, Real y) {
  constexpr double kAtanh[] = {2.0 / 13, 2.0 / 11, 2.0 / 9, 2.0 / 7, 2.0 / 5, 2.0 / 3, 2};
  constexpr double kExp[] = {1.0 / 40320, 1.0 / 5040, 1.0 / 720, 1.0 / 120,
                             1.0 / 24,    1.0 / 6,    0.5,       1};
  constexpr double kOutOfRange = 200;
  const Octave parts = octaveOf(x);
  const Real f = parts.fraction.to(DType::F64), s = f / (f + 2);
  const Real logarithm = multiplyAdd(parts.exponent.to(DType::F64), std::numbers::ln2,
                                     s * shallowPolynomial(s * s, kAtanh));
  const Real product = atLeast(atMost(logarithm * y.to(DType::F64), kOutOfRange), -kOutOfRange);
  const auto [n, bits] = nearestTo(product, std::numbers::log2e, kExp64.bias);
  const Real rest = multiplyAdd(n, -std::numbers::ln2, product), scale = powerOfTwo(rest, bits);
  return multiplyAdd(rest * shallowPolynomial(rest, kExp), scale, scale).to(DType::F32);
}

Real power(const Application &call, Real x, Real y) {
  const bool hasLibrary = x.emit->hasMathLibrary();
  // Without the library, the limit lies beyond all finite results and all but zero.
  const double greatestLogarithm = hasLibrary ? 700 : 760;
  Truth ordinary = (hasLibrary ? magnitude(x) >= leastNormal(x) : magnitude(x) > 0) & isFinite(x) &
                   (magnitude(y) < greatestRoot(y)) & ((x > 0) | isWhole(y));
  const Real size = choose(ordinary, magnitude(x), 1), exponent = choose(ordinary, y, 1);
  Real result = size;
  if (x.isSingle()) {
    result = singlePower(size, exponent);
  } else {
    const Pair single = preciseLogarithm(size), all = exactProduct(single.high, exponent);
    const Truth fits = magnitude(all.high) < greatestLogarithm;
    const Real limit = hasLibrary ? x.filled(0) : withSignOf(x.filled(greatestLogarithm), all.high);
    result = preciseExponential({choose(fits, all.high, limit),
                                 choose(fits, multiplyAdd(single.low, exponent, all.low), 0)});
    if (hasLibrary) ordinary = ordinary & fits;
  }
  return call.patched(choose(isWhole(exponent * 0.5), result, withSignOf(result, x)), ordinary);
}

/// Newton's method on an exact residual leaves only the last rounding. Each step gains 15 bits.
Real cubeRoot(Real x) {
  constexpr double kUp = 1.2599210498948732, kDown = 1 / kUp;
  const Truth isOwnRoot = equal(x, 0) | equal(magnitude(x), HUGE_VAL);
  const auto [exponent, f] = octaveOf(choose(isOwnRoot, x.filled(1), magnitude(x)));
  // The octave that is left after a whole number of factors 8 is -1, 0 or 1.
  const auto [n, bits] = nearestTo(exponent, 1.0 / 3, x.format().bias);
  const Real octave = multiplyAdd(n, -3, exponent);
  const Real size = (f + 1) * polynomial(octave, {0.25, 0.75, 1});
  Real guess =
      polynomial(f, kCbrt) * polynomial(octave, {(kUp + kDown) / 2 - 1, (kUp - kDown) / 2, 1});
  const Real slope = (1.0 / 3) / (guess * guess);
  auto improve = [&] {
    const auto [square, lost] = exactProduct(guess, guess);
    guess = multiplyAdd(-multiplyAdd(lost, guess, multiplyAdd(square, guess, -size)), slope, guess);
  };
  for (int step = 0; step < (x.isSingle() ? 1 : 3); ++step) improve();
  return choose(isOwnRoot, x, withSignOf(guess * powerOfTwo(x, bits), x));
}

/// Likewise, in one step.
Real hypotenuse(Real x, Real y) {
  const Truth swaps = magnitude(x) < magnitude(y);
  const Real longer = choose(swaps, y, x), shorter = choose(swaps, x, y);
  const Pair leg = exactProduct(longer, longer);
  const Real guess = squareRoot(multiplyAdd(shorter, shorter, leg.high));
  const Pair whole = exactProduct(guess, guess);
  const Real excess = multiplyAdd(-shorter, shorter, whole.high - leg.high) + (whole.low - leg.low);
  return guess - excess / atLeast(guess + guess, leastNormal(x));
}

/// What is left of an angle after the nearest number of quarter turns, which is in the low bits of
/// the second value. The cosine is the sine a quarter turn on.
Values lessQuarterTurns(Op op, Real angle) {
  constexpr double kQuarterTurn32[] = {0x1.921fb6p0, -0x1.777a5cp-25, -1.7151245e-15};
  constexpr double kQuarterTurn64[] = {std::numbers::pi / 2, 6.123233995736766e-17,
                                       -1.4973849048591698e-33};
  const auto [n, quarters] = nearestTo(angle, 2 / std::numbers::pi, op == Op::Cos ? 1 : 0);
  for (double part : angle.isSingle() ? kQuarterTurn32 : kQuarterTurn64)
    angle = multiplyAdd(n, -part, angle);
  return {angle.value, quarters};
}

constexpr double kGreatestAngle = 0x1p40;

Real circular(Op op, Real x) {
  Emitter &emit = *x.emit;
  const Real size = magnitude(x);
  Values reduced = lessQuarterTurns(op, size);
  // Single precision cannot take more turns than this off an angle.
  const double greatest = x.isSingle() ? 0x1p17 : kGreatestAngle;
  if (!emit.hasMathLibrary()) {
    reduced = emit.unlessAll((!(size >= greatest)).value, reduced, [&] {
      const Values wide = lessManyQuarterTurns(size.to(DType::F64));
      Value *quarters = emit.CreateAdd(wide[1], emit.getInt64(op == Op::Cos ? 1 : 0));
      return Values{x.with(wide[0]).to(x.isSingle() ? DType::F32 : DType::F64).value,
                    emit.CreateTrunc(quarters, reduced[1]->getType())};
    });
  } else if (x.isSingle()) {
    Value *isSmall = emit.CreateNot((size >= greatest).value);
    reduced = emit.unlessAll(isSmall, reduced, [&] {
      const Values wide = lessQuarterTurns(op, size.to(DType::F64));
      Value *rest = x.with(wide[0]).to(DType::F32).value;
      return Values{
          emit.CreateSelect(isSmall, reduced[0], rest),
          emit.CreateSelect(isSmall, reduced[1], emit.CreateTrunc(wide[1], reduced[1]->getType()))};
    });
  }
  const Real r = x.with(reduced[0]);
  Value *quarters = reduced[1];
  const Real z = r * r, sine = multiplyAdd(r * z, series(z, kSin32, kSin64), r);
  const Real cosine = multiplyAdd(z, series(z, kCos32, kCos64), 1);

  const unsigned top = x.value->getType()->getScalarSizeInBits() - 1;
  const Truth isOdd{&emit, emit.CreateIsNeg(emit.CreateShl(quarters, top))};
  Real result = choose(isOdd, cosine, sine);
  if (op == Op::Tan) result = result / choose(isOdd, sine, cosine);
  Value *sign = emit.CreateShl(quarters, op == Op::Tan ? top : top - 1);
  if (op != Op::Cos) sign = emit.CreateXor(sign, x.bits());
  return x.fromBits(emit.CreateXor(result.bits(), emit.CreateAnd(sign, uint64_t{1} << top)));
}

/// atan2 of a point other than the origin, whose coordinates have a finite sum.
Real angle(Real y, Real x) {
  using std::numbers::pi;
  const Truth isSteep = magnitude(x) < magnitude(y);
  const Real low = magnitude(choose(isSteep, x, y)), high = magnitude(choose(isSteep, y, x));
  const Truth isNearDiagonal = low > high * (std::numbers::sqrt2 - 1);
  const Real q = choose(isNearDiagonal, low - high, low) / choose(isNearDiagonal, low + high, high);
  Real result = multiplyAdd(q * q * q, series(q * q, kAtan32, kAtan64), q);
  result = result + choose(isNearDiagonal, x.filled(pi / 4), 0);
  result = choose(isSteep, pi / 2 - result, result);
  return withSignOf(choose(hasSignBit(x), pi - result, result), y);
}

/// The angle of the origin is that of a point beside it, on the side that its zero has.
Real anyAngle(Real y, Real x) {
  return angle(y, choose(equal(y, 0), withSignOf(x.filled(1), x), x));
}

Real inverseCircular(Op op, Real x) {
  if (op == Op::Atan) return angle(x, x.filled(1));
  const Real other = squareRoot(multiplyAdd(-x, x, 1));
  return op == Op::Asin ? angle(x, other) : angle(other, x);
}

/// Whether the errors of the number's products, and of its square, are normal.
Truth isModerate(Real x) {
  const double least = std::ldexp(1 / greatestRoot(x), x.format().mantissaBits);
  return (magnitude(x) > least) & (magnitude(x) < greatestRoot(x));
}

Real atExtremes(Op op, Real x, Real y, Real byFormula) {
  const Real size = magnitude(x), one = x.filled(1);
  switch (op) {
  case Op::Expm1: return exponential(x);
  case Op::Sinh:
  case Op::Cosh: {
    const Real root = exponential(size * 0.5), whole = root * 0.5 * root;
    return op == Op::Sinh ? withSignOf(whole, x) : whole;
  }
  case Op::Asinh:
  case Op::Acosh:
    return withSignOf(choose(isFinite(x), logarithm(size) + std::numbers::ln2, size), x);
  case Op::Atan: return withSignOf(x.filled(std::numbers::pi / 2), x);
  case Op::Atan2: {
    auto shrunk = [&](Real a) {
      const Real limit = withSignOf(choose(isFinite(a), x.filled(0), 1), a);
      return choose(isFinite(x) & isFinite(y), a * 0.25, limit);
    };
    const Real above = shrunk(x);
    return anyAngle(above, shrunk(y));
  }
  case Op::Hypot: {
    const int bias = x.format().bias;
    const double large = std::ldexp(1, bias / 4);
    const Real longer = choose(size < magnitude(y), magnitude(y), size);
    const Real up = choose(longer < 1 / large, x.filled(std::ldexp(1, bias * 7 / 10)), 1);
    const Real scale = choose(longer > large, x.filled(std::ldexp(1, -bias * 5 / 8)), up);
    const Real scaled = x * scale;
    return hypotenuse(scaled, y * scale) / scale;
  }
  case Op::Pow: {
    // The exponent is NaN, or so large that it is even and leaves no finite result but 0 and 1.
    const Truth grows = ((size > 1) & (y > 0)) | ((size < 1) & (y < 0));
    const Real limit = choose(equal(size, 1), one, choose(grows, x.filled(HUGE_VAL), 0));
    return choose(isNan(y) & !equal(x, 1), y, limit);
  }
  case Op::TruncMod: {
    const Truth ends = isFinite(x) & isFinite(y) & !equal(y, 0);
    const Real dividend = choose(ends, size, 0);
    return withSignOf(longRemainder(dividend, choose(ends, magnitude(y), 1)), x);
  }
  default: return byFormula;
  }
}

Real function(Op op, Real x, Real y) {
  if (op == Op::Exp || op == Op::Exp2) return exponential(x, op);
  if (op == Op::Tanh) return hyperbolicTangent(x);
  if (op == Op::Erf && x.isSingle()) return singleErf(x);
  const Application call(op, info(op).arity == 1 ? Operands{x} : Operands{x, y});
  if (!x.emit->hasFma()) return call.byLibrary();

  const Real size = magnitude(x);
  const double greatest = greatestRoot(x), greatestExponent = x.format().highest - 2;
  auto as = [op](auto formula) { return std::bind_front(formula, op); };
  switch (op) {
  case Op::Expm1:
    return call.by(x < greatestExponent, 0,
                   [](Real a) { return withSignOf(expm1InRange(atLeast(a, -40)), a); });
  case Op::Sinh:
  case Op::Cosh: return call.by(size < greatestExponent, 0, as(hyperbolic));
  case Op::Erf:
  case Op::Erfc: return errorFunction(op, x);
  case Op::Log:
  case Op::Log2:
  case Op::Log10:
    // The formula raises nothing, whatever the bits.
    return call.patched(logarithm(x, op), (x >= leastNormal(x)) & (x < HUGE_VAL));
  case Op::Log1p: return call.by((x > -1) & (x < HUGE_VAL), 0, logarithmOfOnePlus);
  case Op::Asinh: return call.by(size < greatest, 0, as(inverseHyperbolic));
  case Op::Acosh: return call.by((x >= 1) & (x < greatest), 1, as(inverseHyperbolic));
  case Op::Atanh: return call.by(size < 1, 0, as(inverseHyperbolic));
  case Op::Sin:
  case Op::Cos:
  case Op::Tan: return call.by(size < kGreatestAngle, 0, as(circular));
  case Op::Asin:
  case Op::Acos: return call.by(x.filled(1) >= size, 0, as(inverseCircular));
  case Op::Atan: return call.by(size < greatest, 0, as(inverseCircular));
  case Op::Atan2: return call.by((size < greatest) & (magnitude(y) < greatest), 1, anyAngle);
  case Op::Cbrt: return call.by((size >= leastNormal(x)) | equal(x, 0), 1, cubeRoot);
  case Op::Hypot:
    return call.by((isModerate(x) | equal(x, 0)) & (isModerate(y) | equal(y, 0)), 0, hypotenuse);
  default: return power(call, x, y);
  }
}

/// The C library takes one bit of the quotient at a time. While that quotient fits the mantissa, a
/// division finds it or one more, and FMA leaves the rest unrounded.
Real truncatedRemainder(Real x, Real y) {
  Emitter &emit = *x.emit;
  const Application call(Op::TruncMod, {x, y});
  if (!emit.hasFma()) return call.byLibrary();
  const int mantissaBits = x.format().mantissaBits;
  Value *gap = emit.CreateSub(magnitude(x).bits(), magnitude(y).bits());
  Value *widest =
      llvm::ConstantInt::get(gap->getType(), uint64_t(mantissaBits - 1) << mantissaBits);
  const Truth ordinary = Truth{&emit, emit.CreateICmpSLT(gap, widest)} & isFinite(x) & isFinite(y) &
                         (magnitude(y) >= leastNormal(y));
  return call.by(ordinary, 1, [](Real a, Real b) {
    const Real size = magnitude(a), divisor = magnitude(b);
    // A tiny quotient would underflow.
    const Real ratio = choose(size < divisor, a.filled(0), size) / divisor;
    const Real rest = multiplyAdd(-unary(Op::Trunc, ratio), divisor, size);
    return withSignOf(rest + choose(rest < 0, divisor, 0), a);
  });
}

/// The compiler's own is hidden in its static library.
__uint128_t wideQuotient(__uint128_t a, __uint128_t b) { return a / b; }

/// glibc's f64 version misses some perfect cubes, such as 3375.
double exactCbrt(double x) { return static_cast<double>(std::cbrt(static_cast<long double>(x))); }

} // namespace
} // namespace sot::graph::reals

namespace sot::graph {

Value *emitFunction(Emitter &emit, Op op, Value *a, Value *b) {
  return reals::function(op, {&emit, a}, {&emit, b}).value;
}

Value *emitFmod(Emitter &emit, Value *a, Value *b) {
  return reals::truncatedRemainder({&emit, a}, {&emit, b}).value;
}

void *findMathFunction(const std::string &name) {
  if (name == "__udivti3") return reinterpret_cast<void *>(reals::wideQuotient);
  return name == "cbrt" ? reinterpret_cast<void *>(reals::exactCbrt)
                        : dlsym(RTLD_DEFAULT, name.c_str());
}

} // namespace sot::graph
