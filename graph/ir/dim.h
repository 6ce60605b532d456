#pragma once

#include "graph/runtime/formula.h"

#include <llvm/ADT/ArrayRef.h>
#include <llvm/ADT/STLFunctionalExtras.h>
#include <llvm/ADT/SmallVector.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace sot::graph {

/// An int64 expression over numbered symbols, kept as a polynomial in normal form so that equal
/// sizes compare equal. Constants never allocate.
///
/// Arithmetic throws std::overflow_error if a coefficient overflows, a constant divisor is zero, or
/// the expression grows too big.
class Dim {
public:
  Dim(int64_t value = 0) : offset_(value) {}
  static Dim symbol(unsigned number);

  bool isConstant() const { return !terms_; }
  /// The value of a constant; otherwise the constant term.
  int64_t constant() const { return offset_; }
  std::optional<unsigned> asSymbol() const;
  /// May visit a symbol more than once.
  void forEachSymbol(llvm::function_ref<void(unsigned)> visit) const;

  /// Gives nothing on overflow, a zero divisor or a symbol that `symbols` lacks.
  std::optional<int64_t> evaluate(llvm::ArrayRef<int64_t> symbols) const {
    if (isConstant()) return offset_;
    return evaluateTerms(symbols);
  }

  /// Computes the value bottom-up: `step` gets a Formula's step, and returns a name for its result.
  int64_t fold(llvm::function_ref<int64_t(Formula::Operator, int64_t, int64_t)> step) const;

  size_t hash() const;
  std::string str() const;

  friend bool operator==(const Dim &a, const Dim &b) {
    return a.offset_ == b.offset_ && (a.terms_ == b.terms_ || sameTerms(a, b));
  }
  friend Dim operator+(const Dim &a, const Dim &b) {
    int64_t sum = 0;
    if (a.isConstant() && b.isConstant() && !__builtin_add_overflow(a.offset_, b.offset_, &sum))
      return sum;
    return addMultiple(a, b, 1);
  }
  friend Dim operator-(const Dim &a, const Dim &b) {
    int64_t rest = 0;
    if (a.isConstant() && b.isConstant() && !__builtin_sub_overflow(a.offset_, b.offset_, &rest))
      return rest;
    return addMultiple(a, b, -1);
  }
  friend Dim operator*(const Dim &a, const Dim &b) {
    int64_t product = 0;
    if (a.isConstant() && b.isConstant() && !__builtin_mul_overflow(a.offset_, b.offset_, &product))
      return product;
    return multiply(a, b);
  }
  Dim operator-() const { return Dim(0) - *this; }
  Dim &operator+=(const Dim &other) { return *this = *this + other; }
  Dim &operator-=(const Dim &other) { return *this = *this - other; }
  Dim &operator*=(const Dim &other) { return *this = *this * other; }

private:
  friend struct Polynomial;
  struct Terms;

  static bool sameTerms(const Dim &a, const Dim &b);
  static Dim addMultiple(const Dim &a, const Dim &b, int64_t factor);
  static Dim multiply(const Dim &a, const Dim &b);
  std::optional<int64_t> evaluateTerms(llvm::ArrayRef<int64_t> symbols) const;

  int64_t offset_;
  std::shared_ptr<const Terms> terms_;
};

/// Python's `//` and `%`. A division that is exact as a polynomial simplifies, so a caller whose
/// divisor may be zero must assume that it is not.
Dim floorDiv(const Dim &a, const Dim &b);
Dim floorMod(const Dim &a, const Dim &b);
Dim minimum(const Dim &a, const Dim &b);
Dim maximum(const Dim &a, const Dim &b);

/// The `q` for which `a == q * b` as polynomials, if there is one.
std::optional<Dim> exactQuotient(const Dim &a, const Dim &b);

/// A typical value of `size`, given typical values of the symbols.
inline double estimate(const Dim &size, llvm::ArrayRef<int64_t> hints) {
  constexpr int64_t kUnknown = 1024;
  return static_cast<double>(size.evaluate(hints).value_or(kUnknown));
}

using Shape = llvm::SmallVector<Dim, 4>;

Dim elementCount(llvm::ArrayRef<Dim> shape);
Shape rowMajorStrides(llvm::ArrayRef<Dim> shape);
/// "[s0, 3]"
std::string str(llvm::ArrayRef<Dim> shape);

/// A fact about symbols that was relied on, and must be checked whenever they change.
struct Condition {
  enum Relation : uint8_t { Zero, NonZero, NonNegative };
  Dim value;
  Relation relation;

  /// False also if `value` cannot be evaluated.
  bool holds(llvm::ArrayRef<int64_t> symbols) const;
  std::string str() const;
  bool operator==(const Condition &other) const = default;
};

/// Answers questions about symbols from example values, and records what makes each answer hold.
class Assumptions {
public:
  explicit Assumptions(llvm::ArrayRef<int64_t> hints = {}) : hints_(hints.begin(), hints.end()) {}

  /// Makes the next symbol.
  Dim addSymbol(int64_t hint);
  llvm::ArrayRef<int64_t> hints() const { return hints_; }

  /// Records nothing. Throws std::overflow_error if the value cannot be evaluated.
  int64_t hint(const Dim &value) const;
  bool equal(const Dim &a, const Dim &b);
  bool less(const Dim &a, const Dim &b);

  llvm::ArrayRef<Condition> conditions() const { return conditions_; }
  /// Drops all but the first `count` conditions.
  void truncate(size_t count);

private:
  void record(Condition condition);

  std::vector<int64_t> hints_;
  std::vector<Condition> conditions_;
};

} // namespace sot::graph
