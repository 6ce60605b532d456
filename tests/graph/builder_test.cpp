#include "tests/graph/twin.h"

#include <cmath>

namespace sot::graph::test {
namespace {

TEST(Builder, RejectsMisuse) {
  Assumptions assumptions;
  Builder b(assumptions);
  const Tensor x = b.input(kF64, {2, 3}, {3, 1}), n = b.input(DType::I32, {2, 3}, {3, 1});
  const std::function<void()> mistakes[] = {
      [&] { b.apply(Op::Add, {x, n}); },
      [&] { b.apply(Op::Add, {x}); },
      [&] { b.apply(Op::Exp, {n}); },
      [&] { b.apply(Op::Reshape, {x}); },
      [&] { b.apply(Op::Neg, {Tensor()}); },
      [&] { b.apply(Op::Add, {x, b.permute(x, {1, 0})}); },
      [&] { b.input(kF64, {2}, {}); },
      [&] { b.input(kF64, {-1}, {1}); },
      [&] { b.constant(DType::U8, 256.0); },
      [&] { b.reshape(x, {4}); },
      [&] { b.permute(x, {0, 0}); },
      [&] { b.slice(x, 1, 2, 2); },
      [&] { b.slice(x, 1, 0, 2, 0); },
      [&] { b.slice(x, 2, 0, 1); },
      [&] { b.concat({x, n}, 0); },
      [&] { b.concat({x, b.slice(x, 1, 0, 2)}, 0); },
      [&] { b.reduce(Reduction::Sum, x, {0, -2}, false); },
      [&] { b.reduce(Reduction::Max, b.slice(x, 0, 0, 0), {0}, false); },
      [&] { b.gather(x, 0, x); },
      [&] { b.matmul(x, x); },
      [&] { b.require(x); },
      [&] { b.output(x, {1}); },
      [&] { b.write(x, n); },
      [&] { b.write(b.broadcast(x, {4, 2, 3}), x); },
      [&] { b.write(b.input(kF64, {2, 3}, {0, 1}), x); },
      [&] { b.write(b.input(kF64, {2, 3}, {1, 1}), x); },
  };
  for (auto [number, mistake] : llvm::enumerate(mistakes))
    EXPECT_THROW(mistake(), std::invalid_argument) << number;
  EXPECT_NO_THROW(verify(b.finish()));
}

TEST(Builder, OnlyViewsAlias) {
  Assumptions assumptions;
  Builder b(assumptions);
  const Tensor x = b.input(kF64, {2, 3}, {3, 1});
  EXPECT_TRUE(b.aliases(b.slice(x, 0, 1, 1), b.reshape(x, {6})));
  EXPECT_FALSE(b.aliases(x, b.copy(x)));
  EXPECT_FALSE(b.aliases(x, b.cast(x, kF64)));
  EXPECT_FALSE(b.aliases(x, b.concat({x}, 0)));
}

TEST(Builder, RollbackUndoesWritesAndArguments) {
  Twin twin;
  const Array x = twin.input(kF64, {8});
  twin.write(twin.slice(x, 0, 0, 2), twin.constant(kF64, 5));
  const std::string before = print(twin.builder.finish());
  const Builder::Mark mark = twin.builder.mark();
  twin.builder.write(x.tensor, twin.builder.input(kF64, {8}, {1}));
  twin.builder.require(twin.builder.constant(DType::Bool, false));
  twin.builder.output(twin.builder.scalar(), {});
  twin.builder.rollback(mark);
  EXPECT_EQ(print(twin.builder.finish()), before);
  twin.output(twin.apply(Op::Add, {x, twin.scalar(3)}));
  twin.check();
}

TEST(Builder, RecordsWhatItAssumesAboutSymbols) {
  Assumptions assumptions({5, 5});
  Builder b(assumptions);
  const Dim n = Dim::symbol(0), m = Dim::symbol(1);
  const Tensor x = b.input(kF64, {n}, {1});
  b.write(x, b.apply(Op::Mul, {x, b.scalar()}));
  EXPECT_TRUE(assumptions.conditions().empty());
  b.apply(Op::Add, {x, b.input(kF64, {m}, {1})});
  b.slice(x, 0, 2, n - 2);
  ASSERT_EQ(assumptions.conditions().size(), 2U);
  EXPECT_EQ(assumptions.conditions()[0].str(), "s0 - s1 == 0");
  EXPECT_EQ(assumptions.conditions()[1].str(), "s0 - 2 >= 0");
}

TEST(Builder, SizesThatAreEqualByAssumptionMix) {
  Twin twin({6, 6}, {11, 11});
  const Dim n = Dim::symbol(0), m = Dim::symbol(1);
  const Array x = twin.input(kF64, {n, 4}), y = twin.input(kF64, {m, 4});
  const Array sum = twin.apply(Op::Add, {x, y});
  twin.output(twin.reshape(sum, {m * 2, 2}));
  twin.output(twin.reduce(Reduction::Sum, twin.concat({sum, y}, 1), {0}, false));
  twin.write(twin.slice(y, 0, 1, n - 1), twin.slice(sum, 0, 0, m - 1));
  ASSERT_TRUE(twin.assumptionsHold());
  twin.check();
}

TEST(Builder, ConstantsAreExact) {
  Twin twin;
  twin.output(twin.adopt(twin.builder.constant(DType::U64, UINT64_MAX), {-1}));
  twin.output(twin.adopt(twin.builder.constant(DType::I64, INT64_MAX - 1), {INT64_MAX - 1}));
  twin.output(twin.adopt(twin.builder.constant(kF64, -0.0), {INT64_MIN}));
  twin.check();
}

TEST(Builder, MatmulFollowsNumPy) {
  Twin twin;
  const Array a = twin.input(kF64, {2, 5, 7}), b = twin.input(kF64, {7, 9}),
              v = twin.input(kF64, {7});
  auto expect = [&](const Array &left, const Array &right, const Shape &shape) {
    const size_t columns = right.size() / 7;
    std::vector<int64_t> values;
    for (size_t row = 0; row < left.size(); row += 7)
      for (size_t column = 0; column < columns; ++column) {
        double sum = 0;
        for (size_t k = 0; k < 7; ++k)
          sum += literalAsFloat(left[row + k]) * literalAsFloat(right[k * columns + column]);
        values.push_back(floatLiteral(kF64, sum));
      }
    const Array matmul = twin.adopt(twin.builder.matmul(left.tensor, right.tensor), values);
    EXPECT_EQ(str(matmul.shape), str(shape));
    twin.output(matmul);
  };
  expect(a, b, {2, 5, 9});
  expect(a, v, {2, 5});
  expect(v, b, {9});
  expect(v, v, {});
  twin.check();
}

TEST(Builder, CompositesMatchTheirDefinitions) {
  constexpr int64_t kRows = 3, kColumns = 37;
  std::vector<double> x(kRows * kColumns), softmax(x.size()), logs(x.size()), centred(x.size()),
      totals(kRows);
  for (size_t i = 0; i < x.size(); ++i) x[i] = 3 * std::sin(static_cast<double>(i));
  Assumptions assumptions;
  Builder b(assumptions);
  const Tensor input = b.input(kF64, {kRows, kColumns}, {kColumns, 1});
  // The offset would overflow a naive exp, and cancels out.
  const Tensor high = b.apply(Op::Add, {input, b.constant(kF64, 1000)});
  for (Tensor result : {b.softmax(high, -1), b.logSoftmax(high, -1),
                        b.apply(Op::Sub, {high, b.mean(high, {-1}, true)})})
    b.output(result, {kColumns, 1});
  b.output(b.logsumexp(high, {-1}, false), {1});
  ASSERT_TRUE(
      compile(b.finish(), {})
          ->run({{x.data()}, {softmax.data(), logs.data(), centred.data(), totals.data()}}));

  for (int64_t row = 0; row < kRows; ++row) {
    double total = 0, mean = 0;
    for (double value : llvm::ArrayRef(x).slice(row * kColumns, kColumns)) {
      total += std::exp(value);
      mean += value / kColumns;
    }
    EXPECT_NEAR(totals[row], 1000 + std::log(total), 1e-10);
    for (int64_t i = row * kColumns; i < (row + 1) * kColumns; ++i) {
      EXPECT_NEAR(softmax[i], std::exp(x[i]) / total, 1e-10);
      EXPECT_NEAR(logs[i], x[i] - std::log(total), 1e-10);
      EXPECT_NEAR(centred[i], x[i] - mean, 1e-10);
    }
  }
}

} // namespace
} // namespace sot::graph::test
