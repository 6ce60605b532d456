#include "graph/runtime/float_flags.h"
#include "tests/graph/device.h"
#include "tests/graph/twin.h"

#include <cmath>
#include <map>
#include <random>

namespace sot::graph::test {
namespace {

constexpr unsigned kAllTraps = TrapDivide | TrapOverflow | TrapUnderflow | TrapInvalid;
/// The bound that `emitFunction` promises.
constexpr double kLibmUlps = 4;

std::vector<int64_t> specialValues(DType dtype) {
  std::vector<int64_t> values;
  if (isFloat(dtype)) {
    const double most = dtype == DType::F32 ? 3e38 : 1e308,
                 least = dtype == DType::F32 ? 1e-42 : 1e-310;
    for (double value :
         {0.0, 0.5, 1.0, 1.5, 2.5, 3.0, 7.25, 100.0, 1000.0, 1e10, least, most, HUGE_VAL})
      values.insert(values.end(), {floatLiteral(dtype, value), floatLiteral(dtype, -value)});
    values.push_back(floatLiteral(dtype, std::nan("")));
    return values;
  }
  for (int64_t value : {0, 1, -1, 2, -2, 3, 7, -7, 8, 31, 32, 63, 64, 100})
    values.push_back(integerLiteral(dtype, value));
  values.push_back(identityLiteral(Op::ReduceMin, dtype));
  values.push_back(identityLiteral(Op::ReduceMax, dtype));
  values.push_back(integerLiteral(dtype, 0x1234'5678'9abc'def1));
  return values;
}

Array inputOf(Twin &twin, DType dtype, const std::vector<int64_t> &values, const Shape &shape) {
  return twin.input(dtype, shape, [&](size_t i) { return values[i]; });
}

bool isPlainElementwise(const OpInfo &row) {
  return row.is(OpInfo::Elementwise) && row.op != Op::Cast && !hasCondition(row.op) &&
         row.arity < 3;
}

class EachDType : public testing::TestWithParam<int> {
protected:
  static DType dtype() { return static_cast<DType>(GetParam()); }
};

TEST_P(EachDType, OperationsHandleEveryPairOfSpecialValues) {
  const std::vector<int64_t> values = specialValues(dtype());
  for (const bool floatTraps : {false, true})
    for (const bool exact : {false, true}) {
      if (!isFloat(dtype()) && (floatTraps || !exact)) continue;
      Twin twin;
      const Array a = inputOf(twin, dtype(), values, {std::ssize(values), 1});
      const Array b = inputOf(twin, dtype(), values, {std::ssize(values)});
      for (const OpInfo &row : allOps()) {
        const bool rounds = isFloat(dtype()) && (row.is(OpInfo::Libm) || row.op == Op::Pow);
        if (isPlainElementwise(row) && row.accepts(dtype()) && rounds != exact)
          twin.output(row.arity == 1 ? twin.apply(row.op, {b}) : twin.apply(row.op, {a, b}));
      }
      twin.executable(floatTraps);
      twin.check(1, exact ? 0 : kLibmUlps);
    }
}

TEST_P(EachDType, CastsToEveryOther) {
  std::vector<int64_t> values = specialValues(dtype());
  if (isFloat(dtype()))
    std::erase_if(values, [](int64_t value) { return !(std::abs(literalAsFloat(value)) < 1e9); });
  for (const bool floatTraps : {false, true}) {
    Twin twin;
    const Array x = inputOf(twin, dtype(), values, {std::ssize(values)});
    for (int to = 0; to < kDTypeCount; ++to) twin.output(twin.cast(x, static_cast<DType>(to)));
    twin.executable(floatTraps);
    twin.check();
  }
}

TEST_P(EachDType, ReducesAlongEachAxis) {
  Twin twin;
  const Array x = twin.input(dtype(), {19, 131});
  using enum Reduction;
  for (Reduction reduction : {Sum, Min, Max, Any, All, ArgMin, ArgMax})
    for (const std::vector<int> &axes : {std::vector{0}, {1}, {0, 1}})
      if (dtype() != DType::Bool || reduction != Sum)
        twin.output(twin.reduce(reduction, x, axes, false));
  twin.check();
}

INSTANTIATE_TEST_SUITE_P(Ops, EachDType, testing::Range(0, kDTypeCount), [](const auto &entry) {
  return dtypeName(static_cast<DType>(entry.param)).str();
});

TEST(Ops, RemaindersAreExactNextToMultiples) {
  for (DType dtype : {DType::F32, DType::F64}) {
    std::mt19937_64 random(1);
    std::vector<int64_t> dividends, divisors;
    for (int i = 0; i < 6000; ++i) {
      divisors.push_back(floatLiteral(dtype, std::uniform_real_distribution(-9.0, 9.0)(random)));
      // The quotients grow from 0 to beyond the mantissa.
      const auto multiple = static_cast<double>(random() >> (63 - i / 100));
      dividends.push_back(
          floatLiteral(dtype, multiple * std::abs(literalAsFloat(divisors.back()))));
    }
    Twin twin;
    const Array a = inputOf(twin, dtype, dividends, {6000}),
                b = inputOf(twin, dtype, divisors, {6000});
    for (Op op : {Op::TruncMod, Op::FloorMod, Op::FloorDiv}) twin.output(twin.apply(op, {a, b}));
    twin.check();
  }
}

TEST(Ops, ConstantPowersMatchPow) {
  for (DType dtype : {DType::F32, DType::F64}) {
    Twin twin;
    const std::vector<int64_t> values = specialValues(dtype);
    const Array x = inputOf(twin, dtype, values, {std::ssize(values)});
    for (double exponent : {-3.0, -1.0, 0.5, 1.0, 2.0, 3.0, 8.0}) {
      const Array constant =
          twin.adopt(twin.builder.constant(dtype, exponent), {floatLiteral(dtype, exponent)});
      twin.output(twin.apply(Op::Pow, {x, constant}));
    }
    EXPECT_EQ(twin.executable().describe().find("pow"), std::string::npos);
    twin.check(1, kLibmUlps);
  }
}

TEST(Ops, ReductionsPropagateNanWithoutRaising) {
  Twin twin;
  auto fill = [](size_t i) {
    return floatLiteral(DType::F32, i % 97 == 50 ? NAN : static_cast<double>(i % 13));
  };
  const Array x = twin.input(DType::F32, {9, 70}, fill);
  using enum Reduction;
  for (Reduction reduction : {Sum, Min, Max, ArgMin, ArgMax})
    for (int axis : {0, 1}) twin.output(twin.reduce(reduction, x, {axis}, false));
  EXPECT_TRUE(twin.runAndCompare(kAllTraps));
}

/// The greatest error of `op` over a range, in units in the last place.
template <typename T>
double worstError(Op op, long double (*exact)(long double), double low, double high,
                  int64_t count = 200000) {
  const DType dtype = sizeof(T) == 4 ? DType::F32 : DType::F64;
  Assumptions assumptions;
  Builder builder(assumptions);
  builder.output(builder.apply(op, builder.input(dtype, {count}, {1})), {1});
  std::vector<T> in(count), out(count);
  std::mt19937_64 random(1);
  for (T &x : in) x = static_cast<T>(std::uniform_real_distribution(low, high)(random));
  EXPECT_TRUE(runForTest(*compileForTest(builder.finish()), {{in.data()}, {out.data()}}));
  long double worst = 0;
  for (auto [x, y] : llvm::zip(in, out)) {
    const T size = std::abs(static_cast<T>(exact(x)));
    worst = std::max(worst, std::abs(y - exact(x)) / (std::nextafter(size, T(INFINITY)) - size));
  }
  return static_cast<double>(worst);
}

TEST(Ops, InlineFunctionsKeepTheirErrorBounds) {
  EXPECT_LT(worstError<float>(Op::Exp, expl, -110, 88.7), 1.5);
  EXPECT_LT(worstError<double>(Op::Exp, expl, -750, 709.7), 1.5);
  for (double range : {1e-6, 1.0, 25.0}) {
    EXPECT_LT(worstError<float>(Op::Tanh, tanhl, -range, range), 3);
    EXPECT_LT(worstError<double>(Op::Tanh, tanhl, -range, range), 3);
  }
  for (double range : {1e-6, 0.1, 1.0, 6.0})
    EXPECT_LT(worstError<float>(Op::Erf, erfl, -range, range), 3.5);
}

TEST(Ops, OtherFunctionsKeepTheCommonBound) {
  struct Row {
    Op op;
    long double (*exact)(long double);
    double low, high;
  };
  const Row rows[] = {
      {Op::Exp2, exp2l, -120, 120}, {Op::Expm1, expm1l, -3, 3}, {Op::Log, logl, 0, 4},
      {Op::Log2, log2l, 0, 4},      {Op::Log10, log10l, 0, 4},  {Op::Log1p, log1pl, -1, 3},
      {Op::Sin, sinl, -2e5, 2e5},   {Op::Cos, cosl, -9, 9},     {Op::Tan, tanl, -9, 9},
      {Op::Asin, asinl, -1, 1},     {Op::Acos, acosl, -1, 1},   {Op::Atan, atanl, -4, 4},
      {Op::Sinh, sinhl, -4, 4},     {Op::Cosh, coshl, -88, 88}, {Op::Asinh, asinhl, -4, 4},
      {Op::Acosh, acoshl, 1, 4},    {Op::Atanh, atanhl, -1, 1}, {Op::Erf, erfl, -4, 4},
      {Op::Erfc, erfcl, -2, 2},     {Op::Erfc, erfcl, 2, 27},   {Op::Cbrt, cbrtl, -9, 9},
  };
  for (const auto &[op, exact, low, high] : rows) {
    SCOPED_TRACE(info(op).name.str());
    const double bound = op == Op::Erfc ? 6 : kLibmUlps;
    EXPECT_LT(worstError<float>(op, exact, low, high, 20000), bound);
    EXPECT_LT(worstError<double>(op, exact, low, high, 20000), bound);
  }
}

/// Two operands and the true result. Cases in which one of them does not fit `T` are dropped.
using ExactCase = std::array<long double, 3>;

template <typename T> void expectExact(Op op, std::vector<ExactCase> cases) {
  std::erase_if(cases, [](const ExactCase &numbers) {
    return llvm::any_of(numbers, [](long double x) {
      return std::abs(x) > std::numeric_limits<T>::max() || static_cast<T>(x) != x;
    });
  });
  ASSERT_FALSE(cases.empty());
  std::vector<T> a, b, out(cases.size());
  for (const ExactCase &numbers : cases) {
    a.push_back(static_cast<T>(numbers[0]));
    b.push_back(static_cast<T>(numbers[1]));
  }
  Assumptions assumptions;
  Builder builder(assumptions);
  const DType dtype = sizeof(T) == 4 ? DType::F32 : DType::F64;
  const Tensor operands[] = {builder.input(dtype, {std::ssize(a)}, {1}),
                             builder.input(dtype, {std::ssize(b)}, {1})};
  builder.output(builder.apply(op, llvm::ArrayRef(operands, info(op).arity)), {1});
  ASSERT_TRUE(runForTest(*compileForTest(builder.finish()), {{a.data(), b.data()}, {out.data()}}));
  for (auto [numbers, result] : llvm::zip(cases, out))
    ASSERT_EQ(result, numbers[2]) << info(op).name.str() << " " << numbers[0] << " " << numbers[1];
}

TEST(Ops, RepresentableResultsAreExact) {
  using enum Op;
  std::map<Op, std::vector<ExactCase>> cases;
  for (Op op : {Expm1, Log1p, Sin, Tan, Asin, Atan, Sinh, Tanh, Asinh, Atanh, Erf})
    cases[op] = {{0, 0, 0}};
  for (Op op : {Exp, Cos, Cosh, Erfc}) cases[op] = {{0, 0, 1}};
  for (Op op : {Log, Acos, Acosh}) cases[op] = {{1, 0, 0}};
  for (int n = -1074; n < 1024; ++n) {
    const long double power = std::ldexp(1.0L, n), exponent = n;
    cases[Exp2].push_back({exponent, 0, power});
    cases[Log2].push_back({power, 0, exponent});
    cases[Pow].push_back({2, exponent, power});
    cases[Cbrt].push_back({3375 * power * power * power, 0, 15 * power});
    cases[Hypot].push_back({20 * power, -21 * power, 29 * power});
  }
  for (int number = 1; number < 200'000; number += 1 + number / 500) {
    const long double base = number;
    cases[Cbrt].push_back({-base * base * base, 0, -base});
    cases[Hypot].push_back({2 * base, base * base - 1, base * base + 1});
    long double power = 1;
    for (int count = 0; power < 0x1p60L && count < 60; ++count, power *= base) {
      const long double exponent = count;
      cases[Pow].push_back({-base, exponent, count % 2 == 0 ? power : -power});
      cases[Pow].push_back({base * base, exponent / 2, power});
      if (number == 10) cases[Log10].push_back({power, 0, exponent});
    }
  }
  for (const auto &[op, some] : cases) {
    expectExact<float>(op, some);
    expectExact<double>(op, some);
  }
}

TEST(Ops, AFalseAssertFailsTheRunAndUndoesItsStores) {
  Assumptions assumptions;
  Builder builder(assumptions);
  const Tensor x = builder.input(DType::F32, {37}, {1}), one = builder.constant(DType::F32, 1);
  const Tensor checked = builder.apply(Op::Assert, {builder.apply(Op::IsFinite, x), x});
  builder.write(x, builder.apply(Op::Add, {checked, one}));
  const auto program = compile(builder.finish(), {});
  std::vector<float> values(37, 2);
  EXPECT_TRUE(program->run({{values.data()}}));
  values.back() = INFINITY;
  EXPECT_FALSE(program->run({{values.data()}}));
  EXPECT_EQ(values[0], 3);
}

TEST(Ops, LongSumsStayAccurate) {
  constexpr int64_t kCount = 3'000'000;
  std::vector<float> values(kCount, 0.1F);
  // The second hint hides the real length from the compiler.
  for (int64_t hint : {kCount, int64_t{100}}) {
    Assumptions assumptions(hint);
    Builder builder(assumptions);
    builder.output(builder.reduce(Reduction::Sum, builder.input(DType::F32, {Dim::symbol(0)}, {1}),
                                  {0}, false),
                   {});
    const auto program = compileForTest(builder.finish());
    float alone = 0, shared = 0;
    ASSERT_TRUE(runForTest(*program, {{values.data()}, {&alone}, {}, {kCount}}));
    ASSERT_TRUE(runForTest(*program, {{values.data()}, {&shared}, {}, {kCount}, 0, 3}));
    EXPECT_NEAR(alone / (double{0.1F} * kCount), 1, 5e-7);
    EXPECT_EQ(alone, shared);
  }
}

/// Whatever the C library raises must be raised, and our own code adds nothing for ordinary
/// arguments.
void expectSameExceptions(const OpInfo &row, DType dtype) {
  constexpr int64_t kCount = 19;
  Assumptions assumptions;
  Builder builder(assumptions);
  const Tensor operands[] = {builder.input(dtype, {kCount}, {1}),
                             builder.input(dtype, {kCount}, {1})};
  builder.keep(builder.apply(row.op, llvm::ArrayRef(operands, row.arity)));
  const auto program = compile(builder.finish(), {true});
  GuardedMemory left(dtype, kCount, true), right(dtype, kCount, true);
  const std::vector<int64_t> values = specialValues(dtype);
  for (int64_t a : values)
    for (int64_t b : row.arity == 1 ? std::vector{a} : values) {
      for (int64_t i = 0; i < kCount; ++i) {
        left.set(i, a);
        right.set(i, b);
      }
      std::feclearexcept(FE_ALL_EXCEPT);
      const double result = literalAsFloat(referenceApply(row.op, dtype, {a, b}));
      unsigned expected = trapsOf(std::fetestexcept(FE_ALL_EXCEPT));
      // Libraries differ on whether a result that equals a subnormal argument has underflowed.
      auto isTiny = [](int64_t value) {
        return literalAsFloat(value) != 0 && std::abs(literalAsFloat(value)) < 1e-30;
      };
      if (isTiny(a) || isTiny(b)) expected &= ~unsigned{TrapUnderflow};
      auto passes = [&](unsigned traps) {
        return program->run({{left.at(0), right.at(0)}, {}, {}, {}, traps});
      };
      SCOPED_TRACE(row.name.str() + " " + dtypeName(dtype).str() + " " + literalText(dtype, a) +
                   " " + literalText(dtype, b));
      for (unsigned trap : {TrapDivide, TrapOverflow, TrapUnderflow, TrapInvalid})
        EXPECT_FALSE((expected & trap) != 0 && passes(trap)) << "misses trap " << trap;
      // A formula may raise extra flags for tiny or huge arguments.
      const bool ordinary =
          row.op != Op::Pow && !row.is(OpInfo::Libm) && std::abs(literalAsFloat(a)) <= 1000 &&
          std::abs(literalAsFloat(b)) <= 1000 && !isTiny(a) && !isTiny(b) && std::isfinite(result);
      const bool isOurs = row.op == Op::Exp || row.op == Op::Tanh;
      EXPECT_TRUE(!(ordinary || isOurs) ||
                  passes(kAllTraps & ~expected & ~unsigned{TrapUnderflow}));
    }
}

TEST(Ops, RaiseWhatTheCLibraryRaises) {
  for (const OpInfo &row : allOps())
    if (isPlainElementwise(row) && row.is(OpInfo::Raises))
      for (DType dtype : {DType::F32, DType::F64}) expectSameExceptions(row, dtype);
}

} // namespace
} // namespace sot::graph::test
