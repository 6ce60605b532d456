#pragma once

#include "graph/codegen/emitter.h"
#include "graph/runtime/library/exp_constants.h"

#include <llvm/ADT/STLExtras.h>

#include <cmath>

// Floats and vectors of floats with operators, so that formulas read as algebra.

namespace sot::graph::reals {

struct Real {
  Emitter *emit;
  Value *value;

  bool isSingle() const { return value->getType()->getScalarType()->isFloatTy(); }
  const ExpConstants &format() const { return isSingle() ? kExp32 : kExp64; }
  Real with(Value *other) const { return {emit, other}; }
  Real filled(double number) const { return with(Emitter::like(value, number)); }
  Value *bits() const { return emit->CreateBitCast(value, emit->bitsTypeOf(value)); }
  Real fromBits(Value *bits) const { return with(emit->CreateBitCast(bits, value->getType())); }
  Real to(DType dtype) const {
    return with(emit->cast(value, isSingle() ? DType::F32 : DType::F64, dtype));
  }
};

/// A Real, or a constant that takes the type of the other operands.
class Term {
public:
  Term(Real real) : value_(real.value) {}
  Term(double number) : number_(number) {}
  Value *like(Real model) const { return value_ ? value_ : model.filled(number_).value; }

private:
  Value *value_ = nullptr;
  double number_ = 0;
};

struct Truth {
  Emitter *emit;
  Value *value;
};

inline Real operator-(Real a) { return a.with(a.emit->CreateFNeg(a.value)); }
inline Real operator+(Real a, Term b) { return a.with(a.emit->CreateFAdd(a.value, b.like(a))); }
inline Real operator-(Real a, Term b) { return a.with(a.emit->CreateFSub(a.value, b.like(a))); }
inline Real operator*(Real a, Term b) { return a.with(a.emit->CreateFMul(a.value, b.like(a))); }
inline Real operator/(Real a, Term b) { return a.with(a.emit->CreateFDiv(a.value, b.like(a))); }
inline Real operator-(double a, Real b) { return b.filled(a) - b; }
inline Real operator/(double a, Real b) { return b.filled(a) / b; }

inline Truth operator<(Real a, Term b) {
  return {a.emit, a.emit->CreateFCmpOLT(a.value, b.like(a))};
}
inline Truth operator>(Real a, Term b) {
  return {a.emit, a.emit->CreateFCmpOGT(a.value, b.like(a))};
}
inline Truth operator>=(Real a, Term b) {
  return {a.emit, a.emit->CreateFCmpOGE(a.value, b.like(a))};
}
inline Truth equal(Real a, Term b) { return {a.emit, a.emit->CreateFCmpOEQ(a.value, b.like(a))}; }
inline Truth hasSignBit(Real a) { return {a.emit, a.emit->CreateIsNeg(a.bits())}; }
inline Truth isNan(Real a) { return {a.emit, a.emit->CreateFCmpUNO(a.value, a.value)}; }
inline Truth operator!(Truth a) { return {a.emit, a.emit->CreateNot(a.value)}; }
inline Truth operator&(Truth a, Truth b) { return {a.emit, a.emit->CreateAnd(a.value, b.value)}; }
inline Truth operator|(Truth a, Truth b) { return {a.emit, a.emit->CreateOr(a.value, b.value)}; }

inline Real choose(Truth condition, Real yes, Term no) {
  return yes.with(yes.emit->CreateSelect(condition.value, yes.value, no.like(yes)));
}
/// These two keep a NaN in `a`.
inline Real atMost(Real a, double limit) { return choose(a > limit, a.filled(limit), a); }
inline Real atLeast(Real a, double limit) { return choose(a < limit, a.filled(limit), a); }

inline Real unary(Op op, Real a) {
  return a.with(a.emit->apply(op, a.isSingle() ? DType::F32 : DType::F64, {a.value}));
}
inline Real magnitude(Real a) { return unary(Op::Abs, a); }
inline Real squareRoot(Real a) { return unary(Op::Sqrt, a); }
inline Truth isFinite(Real a) { return magnitude(a) < HUGE_VAL; }
inline Real withSignOf(Real a, Real sign) {
  return a.with(a.emit->CreateCopySign(a.value, sign.value));
}

/// `a * b + c`, rounded once if the processor can.
inline Real multiplyAdd(Real a, Term b, Term c) {
  return a.with(a.emit->multiplyAdd(a.value, b.like(a), c.like(a)));
}

/// By Estrin's scheme, whose chain is short, so that the processor overlaps it with other work. The
/// highest power comes first.
inline Real shallowPolynomial(Real x, llvm::ArrayRef<double> coefficients) {
  llvm::SmallVector<Real> terms;
  for (double coefficient : llvm::reverse(coefficients)) terms.push_back(x.filled(coefficient));
  for (Real power = x; terms.size() > 1;) {
    for (size_t low = 0; low < terms.size(); low += 2)
      terms[low / 2] =
          low + 1 < terms.size() ? multiplyAdd(terms[low + 1], power, terms[low]) : terms[low];
    terms.truncate((terms.size() + 1) / 2);
    if (terms.size() > 1) power = power * power;
  }
  return terms[0];
}

/// At least the last terms, which decide the error, are added by Horner's scheme.
inline Real polynomial(Real x, llvm::ArrayRef<double> coefficients) {
  constexpr size_t kLongestChain = 8, kLastTerms = 2;
  const size_t paired = coefficients.size() > kLongestChain ? coefficients.size() - kLastTerms : 1;
  Real sum = shallowPolynomial(x, coefficients.take_front(paired));
  for (double coefficient : coefficients.drop_front(paired)) sum = multiplyAdd(sum, x, coefficient);
  return sum;
}

/// A number in twice the precision.
struct Pair {
  Real high, low;
};

/// Exact if `a` is zero or the larger.
inline Pair exactSum(Real a, Real b) {
  const Real high = a + b;
  return {high, b - (high - a)};
}

/// Needs FMA.
inline Pair exactProduct(Real a, Term b) {
  const Real high = a * b;
  return {high, multiplyAdd(a, b, -high)};
}

} // namespace sot::graph::reals
