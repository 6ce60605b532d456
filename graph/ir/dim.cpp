#include "graph/ir/dim.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <llvm/ADT/Hashing.h>
#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <compare>
#include <stdexcept>

namespace sot::graph {

/// A factor that polynomial arithmetic cannot look into.
struct Atom {
  Formula::Operator kind;
  /// A symbol keeps its number in `left`.
  Dim left, right;
  bool operator==(const Atom &) const = default;
};

struct Term {
  int64_t coefficient;
  /// Sorted; empty for the constant term.
  std::vector<Atom> factors;
  bool operator==(const Term &) const = default;
};

namespace {

/// Bounds the cost of comparing and evaluating, which walk the expression as a tree.
constexpr size_t kMaxAtoms = 256;

[[noreturn]] void overflow() { throw std::overflow_error("a size expression overflows"); }

int64_t checkedAdd(int64_t a, int64_t b) {
  if (__builtin_add_overflow(a, b, &a)) overflow();
  return a;
}

int64_t checkedMul(int64_t a, int64_t b) {
  if (__builtin_mul_overflow(a, b, &a)) overflow();
  return a;
}

} // namespace

struct Dim::Terms {
  std::vector<Term> list;
  size_t atoms;
};

/// The working form of a Dim: a list of terms, the constant one included.
struct Polynomial {
  std::vector<Term> terms;

  Polynomial() = default;
  explicit Polynomial(const Dim &dim) : terms(symbolicTerms(dim)) {
    if (dim.offset_ != 0) terms.push_back({dim.offset_, {}});
  }

  static llvm::ArrayRef<Term> symbolicTerms(const Dim &dim) {
    return dim.terms_ ? llvm::ArrayRef<Term>(dim.terms_->list) : llvm::ArrayRef<Term>();
  }

  static std::strong_ordering compare(const Dim &a, const Dim &b) {
    if (auto order = a.offset_ <=> b.offset_; std::is_neq(order)) return order;
    const llvm::ArrayRef<Term> x = symbolicTerms(a), y = symbolicTerms(b);
    return std::lexicographical_compare_three_way(
        x.begin(), x.end(), y.begin(), y.end(), [](const Term &s, const Term &t) {
          auto order = compareFactors(s, t);
          return std::is_neq(order) ? order : s.coefficient <=> t.coefficient;
        });
  }

  static std::strong_ordering compareAtoms(const Atom &a, const Atom &b) {
    if (a.kind != b.kind) return a.kind <=> b.kind;
    auto order = compare(a.left, b.left);
    return std::is_neq(order) ? order : compare(a.right, b.right);
  }

  static bool atomBefore(const Atom &a, const Atom &b) { return std::is_lt(compareAtoms(a, b)); }

  /// Higher degrees come first. Multiplication preserves this order, which division relies on.
  static std::strong_ordering compareFactors(const Term &a, const Term &b) {
    if (a.factors.size() != b.factors.size()) return b.factors.size() <=> a.factors.size();
    return std::lexicographical_compare_three_way(a.factors.begin(), a.factors.end(),
                                                  b.factors.begin(), b.factors.end(), compareAtoms);
  }

  static size_t atomCount(const Dim &dim) { return dim.terms_ ? dim.terms_->atoms : 0; }

  Dim normalized() && {
    llvm::sort(terms,
               [](const Term &a, const Term &b) { return std::is_lt(compareFactors(a, b)); });
    Dim result;
    Dim::Terms merged{{}, 0};
    for (Term &term : terms) {
      if (term.factors.empty())
        result.offset_ = checkedAdd(result.offset_, term.coefficient);
      else if (!merged.list.empty() && merged.list.back().factors == term.factors)
        merged.list.back().coefficient =
            checkedAdd(merged.list.back().coefficient, term.coefficient);
      else
        merged.list.push_back(std::move(term));
    }
    std::erase_if(merged.list, [](const Term &term) { return term.coefficient == 0; });
    for (const Term &term : merged.list)
      for (const Atom &atom : term.factors)
        merged.atoms += 1 + atomCount(atom.left) + atomCount(atom.right);
    if (merged.atoms > kMaxAtoms) throw std::overflow_error("a size expression is too big");
    if (!merged.list.empty()) result.terms_ = std::make_shared<Dim::Terms>(std::move(merged));
    return result;
  }

  static Dim of(Term term) {
    Polynomial polynomial;
    polynomial.terms.push_back(std::move(term));
    return std::move(polynomial).normalized();
  }
};

namespace {

Dim applyAtom(Formula::Operator kind, const Dim &a, const Dim &b) {
  if (!a.isConstant() || !b.isConstant()) return Polynomial::of({1, {{kind, a, b}}});
  if (auto value = Formula::apply(kind, a.constant(), b.constant())) return *value;
  overflow();
}

std::optional<Term> divideTerm(const Term &a, const Term &b) {
  if (Formula::apply(Formula::Mod, a.coefficient, b.coefficient) != 0) return std::nullopt;
  const auto coefficient = Formula::apply(Formula::Div, a.coefficient, b.coefficient);
  if (!coefficient) return std::nullopt;
  Term quotient{*coefficient, {}};
  std::set_difference(a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end(),
                      std::back_inserter(quotient.factors), Polynomial::atomBefore);
  if (quotient.factors.size() + b.factors.size() != a.factors.size()) return std::nullopt;
  return quotient;
}

/// Splits `a` into `quotient * b + rest`, moving whole terms only.
std::pair<Dim, Dim> divideTerms(const Dim &a, const Dim &b) {
  const Polynomial divisor(b);
  if (divisor.terms.empty()) throw std::overflow_error("a size expression divides by zero");
  if (auto quotient = exactQuotient(a, b)) return {*quotient, 0};
  if (divisor.terms.size() > 1) return {0, a};
  Polynomial quotient;
  for (const Term &term : Polynomial(a).terms)
    if (auto part = divideTerm(term, divisor.terms[0])) quotient.terms.push_back(*part);
  const Dim whole = std::move(quotient).normalized();
  return {whole, a - whole * b};
}

Dim extremum(Formula::Operator kind, const Dim &a, const Dim &b) {
  if (a.isConstant() && b.isConstant()) return applyAtom(kind, a, b);
  if (const Dim gap = a - b; gap.isConstant())
    return (gap.constant() < 0) == (kind == Formula::Min) ? a : b;
  return std::is_lt(Polynomial::compare(a, b)) ? applyAtom(kind, a, b) : applyAtom(kind, b, a);
}

std::optional<int64_t> evaluateAtom(const Atom &atom, llvm::ArrayRef<int64_t> symbols) {
  if (atom.kind == Formula::Symbol) {
    const auto number = static_cast<size_t>(atom.left.constant());
    return number < symbols.size() ? std::optional(symbols[number]) : std::nullopt;
  }
  const auto a = atom.left.evaluate(symbols), b = atom.right.evaluate(symbols);
  return a && b ? Formula::apply(atom.kind, *a, *b) : std::nullopt;
}

std::string atomText(const Atom &atom) {
  if (atom.kind == Formula::Symbol) return fmt::format("s{}", atom.left.constant());
  constexpr const char *kNames[] = {"", "", "div", "mod", "min", "max"};
  return fmt::format("{}({}, {})", kNames[atom.kind], atom.left.str(), atom.right.str());
}

} // namespace

Dim Dim::symbol(unsigned number) { return Polynomial::of({1, {{Formula::Symbol, number, 0}}}); }

std::optional<unsigned> Dim::asSymbol() const {
  if (offset_ != 0 || !terms_ || terms_->atoms != 1) return std::nullopt;
  const Term &term = terms_->list[0];
  if (term.coefficient != 1) return std::nullopt;
  return static_cast<unsigned>(term.factors[0].left.constant());
}

void Dim::forEachSymbol(llvm::function_ref<void(unsigned)> visit) const {
  fold([&](Formula::Operator op, int64_t number, int64_t) {
    if (op == Formula::Symbol) visit(static_cast<unsigned>(number));
    return 0;
  });
}

std::optional<int64_t> Dim::evaluateTerms(llvm::ArrayRef<int64_t> symbols) const {
  int64_t sum = offset_;
  for (const Term &term : terms_->list) {
    int64_t product = term.coefficient;
    for (const Atom &atom : term.factors) {
      const auto value = evaluateAtom(atom, symbols);
      if (!value || __builtin_mul_overflow(product, *value, &product)) return std::nullopt;
    }
    if (__builtin_add_overflow(sum, product, &sum)) return std::nullopt;
  }
  return sum;
}

int64_t Dim::fold(llvm::function_ref<int64_t(Formula::Operator, int64_t, int64_t)> step) const {
  std::optional<int64_t> sum;
  auto join = [&](Formula::Operator op, std::optional<int64_t> left, int64_t right) {
    return left ? step(op, *left, right) : right;
  };
  if (offset_ != 0 || isConstant()) sum = step(Formula::Constant, offset_, 0);
  for (const Term &term : Polynomial::symbolicTerms(*this)) {
    std::optional<int64_t> product;
    if (term.coefficient != 1) product = step(Formula::Constant, term.coefficient, 0);
    for (const Atom &atom : term.factors) {
      const bool isSymbol = atom.kind == Formula::Symbol;
      const int64_t left = isSymbol ? atom.left.constant() : atom.left.fold(step);
      product =
          join(Formula::Mul, product, step(atom.kind, left, isSymbol ? 0 : atom.right.fold(step)));
    }
    sum = join(Formula::Add, sum, product.value_or(0));
  }
  return sum.value_or(0);
}

size_t Dim::hash() const { return fold(llvm::hash_combine<Formula::Operator, int64_t, int64_t>); }

std::string Dim::str() const {
  if (isConstant()) return std::to_string(offset_);
  std::string text;
  for (const Term &term : Polynomial(*this).terms) {
    const bool negative = term.coefficient < 0;
    if (!text.empty())
      text += negative ? " - " : " + ";
    else if (negative)
      text += "-";
    std::vector<std::string> parts;
    parts.reserve(term.factors.size() + 1);
    for (const Atom &atom : term.factors) parts.push_back(atomText(atom));
    const auto bits = static_cast<uint64_t>(term.coefficient);
    const uint64_t magnitude = negative ? -bits : bits;
    if (magnitude != 1 || parts.empty()) parts.push_back(std::to_string(magnitude));
    text += fmt::format("{}", fmt::join(parts, "*"));
  }
  return text;
}

bool Dim::sameTerms(const Dim &a, const Dim &b) {
  return a.terms_ && b.terms_ && a.terms_->list == b.terms_->list;
}

Dim Dim::addMultiple(const Dim &a, const Dim &b, int64_t factor) {
  if (b.isConstant()) {
    Dim sum = a;
    sum.offset_ = checkedAdd(a.offset_, checkedMul(b.offset_, factor));
    return sum;
  }
  Polynomial sum(a);
  for (Term &term : Polynomial(b).terms)
    sum.terms.push_back({checkedMul(term.coefficient, factor), std::move(term.factors)});
  return std::move(sum).normalized();
}

Dim Dim::multiply(const Dim &a, const Dim &b) {
  if (a == 1) return b;
  if (b == 1) return a;
  const Polynomial left(a), right(b);
  Polynomial product;
  for (const Term &x : left.terms)
    for (const Term &y : right.terms) {
      Term term{checkedMul(x.coefficient, y.coefficient), {}};
      std::merge(x.factors.begin(), x.factors.end(), y.factors.begin(), y.factors.end(),
                 std::back_inserter(term.factors), Polynomial::atomBefore);
      product.terms.push_back(std::move(term));
    }
  return std::move(product).normalized();
}

std::optional<Dim> exactQuotient(const Dim &a, const Dim &b) {
  if (b == 0) return std::nullopt;
  if (a.isConstant() && b.isConstant()) {
    if (Formula::apply(Formula::Mod, a.constant(), b.constant()) != 0) return std::nullopt;
    return applyAtom(Formula::Div, a, b);
  }
  const Term leading = Polynomial(b).terms[0];
  Dim quotient, rest = a;
  while (rest != 0) {
    auto step = divideTerm(Polynomial(rest).terms[0], leading);
    if (!step) return std::nullopt;
    const Dim part = Polynomial::of(std::move(*step));
    quotient += part;
    rest -= part * b;
  }
  return quotient;
}

Dim floorDiv(const Dim &a, const Dim &b) {
  if (a.isConstant() && b.isConstant()) return applyAtom(Formula::Div, a, b);
  const auto [quotient, rest] = divideTerms(a, b);
  return rest == 0 ? quotient : quotient + applyAtom(Formula::Div, rest, b);
}

Dim floorMod(const Dim &a, const Dim &b) {
  if (a.isConstant() && b.isConstant()) return applyAtom(Formula::Mod, a, b);
  const Dim rest = divideTerms(a, b).second;
  return rest == 0 ? rest : applyAtom(Formula::Mod, rest, b);
}

Dim minimum(const Dim &a, const Dim &b) { return extremum(Formula::Min, a, b); }
Dim maximum(const Dim &a, const Dim &b) { return extremum(Formula::Max, a, b); }

Dim elementCount(llvm::ArrayRef<Dim> shape) {
  Dim count = 1;
  for (const Dim &size : shape) count *= size;
  return count;
}

Shape rowMajorStrides(llvm::ArrayRef<Dim> shape) {
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

std::string str(llvm::ArrayRef<Dim> shape) {
  std::string text = "[";
  for (const Dim &size : shape) text += (text.size() > 1 ? ", " : "") + size.str();
  return text + "]";
}

bool Condition::holds(llvm::ArrayRef<int64_t> symbols) const {
  const auto result = value.evaluate(symbols);
  if (!result) return false;
  return relation == NonNegative ? *result >= 0 : (*result == 0) == (relation == Zero);
}

std::string Condition::str() const {
  constexpr const char *kRelations[] = {" == 0", " != 0", " >= 0"};
  return value.str() + kRelations[relation];
}

Dim Assumptions::addSymbol(int64_t hint) {
  hints_.push_back(hint);
  return Dim::symbol(hints_.size() - 1);
}

int64_t Assumptions::hint(const Dim &value) const {
  if (auto result = value.evaluate(hints_)) return *result;
  throw std::overflow_error("cannot evaluate " + value.str());
}

bool Assumptions::equal(const Dim &a, const Dim &b) {
  if (a.isConstant() && b.isConstant()) return a == b;
  Dim gap = a - b;
  const bool answer = hint(gap) == 0;
  if (gap.isConstant()) return answer;
  // One sign for both orders of the operands, so that the conditions are recognised as the same.
  if (Polynomial::symbolicTerms(gap)[0].coefficient < 0) gap = -gap;
  record({gap, answer ? Condition::Zero : Condition::NonZero});
  return answer;
}

bool Assumptions::less(const Dim &a, const Dim &b) {
  const bool answer = hint(a) < hint(b);
  if (!a.isConstant() || !b.isConstant())
    record({answer ? b - a - 1 : a - b, Condition::NonNegative});
  return answer;
}

void Assumptions::truncate(size_t count) {
  while (conditions_.size() > count) conditions_.pop_back();
}

void Assumptions::record(Condition condition) {
  if (!condition.value.isConstant() && !llvm::is_contained(conditions_, condition))
    conditions_.push_back(std::move(condition));
}

} // namespace sot::graph
