#include "graph/ir/literal.h"
#include "tests/graph/twin.h"
#include "tests/graph/wide_simd.h"

#include <cmath>

namespace sot::graph::test {
namespace {

/// Both have rank 3, and `right` may be shared by the batch. Small whole numbers make it exact.
Array multiply(Twin &twin, const Array &left, const Array &right) {
  const int64_t batch = twin.valueOf(left.shape[0]), rows = twin.valueOf(left.shape[1]);
  const int64_t sizeK = twin.valueOf(left.shape[2]), columns = twin.valueOf(right.shape[2]);
  const int64_t stride = right.shape[0] == 1 ? 0 : sizeK * columns;
  std::vector<double> factors(right.size());
  for (size_t i = 0; i < factors.size(); ++i) factors[i] = literalAsFloat(right[i]);
  std::vector<int64_t> values;
  for (int64_t row = 0; row < batch * rows; ++row) {
    std::vector<double> sums(columns);
    for (int64_t k = 0; k < sizeK; ++k) {
      const double scalar = literalAsFloat(left[row * sizeK + k]);
      const double *factor = factors.data() + row / rows * stride + k * columns;
      for (double *sum = sums.data(), *end = sum + columns; sum < end;)
        *sum++ += scalar * *factor++;
    }
    for (const double sum : sums) values.push_back(floatLiteral(widened(left.dtype), sum));
  }
  return twin.adopt(twin.builder.matmul(left.tensor, right.tensor), values);
}

void expectTiled(Twin &twin, bool floatTraps = false) {
  const std::string text = twin.executable(floatTraps).describe();
  EXPECT_NE(text.find("library kernel matmul"), std::string::npos) << text;
}

Shape strides(int layout, int64_t rows, int64_t columns) {
  if (layout == 0) return {rows * columns, columns, 1};
  if (layout == 1) return {rows * columns, 1, rows};
  return {2 * rows * columns, -2 * columns, 2};
}

TEST(Matmul, TakesAnyLayoutAndEdge) {
  const int64_t kSizes[][3] = {{17, 41, 49}, {9, 530, 8},  {261, 5, 31}, {23, 7, 270},
                               {3, 300, 59}, {3, 87, 131}, {530, 9, 12}};
  for (const auto &[rows, sizeK, columns] : kSizes)
    for (int layouts = 0; layouts < 9; ++layouts) {
      Twin twin;
      const Array left = twin.input(kF32, {2, rows, sizeK}, strides(layouts % 3, rows, sizeK));
      const Array right =
          twin.input(kF32, {2, sizeK, columns}, strides(layouts / 3, sizeK, columns));
      twin.output(multiply(twin, left, right), strides(layouts % 2, rows, columns));
      expectTiled(twin);
      atEachWidth([&] {
        twin.check(1);
        twin.check(3);
      });
    }
}

TEST(Matmul, TakesDoublesInAnyLayout) {
  const int64_t kSizes[][3] = {{17, 41, 49}, {9, 530, 8}, {23, 7, 270}, {130, 9, 111}};
  for (const auto &[rows, sizeK, columns] : kSizes)
    for (int layouts = 0; layouts < 9; ++layouts) {
      Twin twin;
      const Array left = twin.input(kF64, {2, rows, sizeK}, strides(layouts % 3, rows, sizeK));
      const Array right =
          twin.input(kF64, {2, sizeK, columns}, strides(layouts / 3, sizeK, columns));
      const Array sum =
          twin.apply(Op::Add, {multiply(twin, left, right), twin.input(kF64, {columns})});
      twin.output(sum, strides(layouts % 2, rows, columns));
      EXPECT_NE(twin.executable().describe().find("then kernel"), std::string::npos);
      atEachWidth([&] { twin.check(1 + 2 * (layouts % 2)); });
    }
}

TEST(Matmul, AddsThePassesOfDoublesIntoAResultWithGaps) {
  Twin twin;
  auto product = [&] {
    return multiply(twin, twin.input(kF64, {1, 20, 3500}), twin.input(kF64, {1, 3500, 61}));
  };
  twin.output(product());
  twin.output(
      twin.concat({twin.reshape(product(), {20, 61, 1}), twin.input(kF64, {20, 61, 1})}, 2));
  expectTiled(twin);
  atEachWidth([&] { twin.check(3); });
}

void checkHalves(int64_t rows, int64_t sizeK, int64_t columns, const Shape &left,
                 const Shape &right, const Shape &out) {
  for (const DType half : kHalves) {
    Twin twin;
    const Array a = twin.factor(half, {2, rows, sizeK}, left);
    twin.output(multiply(twin, a, twin.factor(half, {2, sizeK, columns}, right)), out);
    expectTiled(twin);
    atEachWidth([&] { twin.check(half == DType::F16 ? 1 : 3); });
  }
}

TEST(Matmul, TakesHalvesInAnyLayout) {
  const int64_t kSizes[][3] = {{17, 41, 49}, {14, 1100, 19}, {261, 6, 31}, {23, 7, 270},
                               {3, 300, 59}, {2, 131, 131},  {7, 144, 50}, {200, 18, 110}};
  for (const auto &[rows, sizeK, columns] : kSizes)
    for (int layouts = 0; layouts < 9; ++layouts)
      checkHalves(rows, sizeK, columns, strides(layouts % 3, rows, sizeK),
                  strides(layouts / 3, sizeK, columns), strides(layouts % 2, rows, columns));
}

TEST(Matmul, ReadsBytesThatAreCastToBeMultiplied) {
  const int64_t kSizes[][3] = {{17, 41, 49}, {261, 6, 31}, {3, 300, 59}, {2, 131, 131}};
  for (const auto &[rows, sizeK, columns] : kSizes)
    for (const DType dtype : {kF32, DType::BF16})
      for (int layout = 0; layout < 3; ++layout) {
        Twin twin;
        const Array left = twin.factor(dtype, {2, rows, sizeK});
        const Array bytes = twin.input(
            DType::I8, {2, sizeK, columns},
            [](size_t i) { return static_cast<int64_t>(i * 37 % 256) - 128; },
            strides(layout, sizeK, columns));
        Array right = twin.cast(bytes, kF32);
        right.tensor = twin.builder.cast(bytes.tensor, dtype);
        twin.output(multiply(twin, left, right));
        expectTiled(twin);
        EXPECT_EQ(twin.executable().describe().find("cast"), std::string::npos);
        atEachWidth([&] { twin.check(3); });
      }
}

TEST(Matmul, TakesHalvesWhosePairsAreNoWords) {
  for (const int64_t rows : {3, 40})
    for (const int64_t sizeK : {130, 131})
      for (const int64_t pitch : {133, 134})
        checkHalves(rows, sizeK, 99, {rows * pitch + 1, pitch, 1}, {1, 1, pitch}, {});
  checkHalves(40, 50, 60, {0, 1, 0}, {0, 0, 1}, {});
}

TEST(Matmul, PacksHalvesPassByPassIfKDoesNotFit) {
  Twin twin;
  const Array left = twin.factor(DType::BF16, {1, 100, 6801});
  twin.output(multiply(twin, left, twin.factor(DType::BF16, {1, 6801, 100})));
  expectTiled(twin);
  atEachWidth([&] { twin.check(1); });
}

TEST(Matmul, WidensEveryFiniteHalfExactly) {
  constexpr int64_t kInfinity = 0x7c00, kSide = 248;
  Twin twin;
  const Array all = twin.input(DType::F16, {2 * kInfinity / kSide, kSide},
                               [](size_t i) { return static_cast<int64_t>(i / 2 | i % 2 << 15); });
  const Array identity = twin.input(DType::F16, {kSide, kSide},
                                    [](size_t i) { return i % (kSide + 1) == 0 ? 0x3c00 : 0; });
  Builder &builder = twin.builder;
  const Tensor same = builder.apply(
      Op::Equal, {builder.matmul(all.tensor, identity.tensor), builder.cast(all.tensor, kF32)});
  twin.output(twin.adopt(same, std::vector<int64_t>(all.size(), 1)));
  expectTiled(twin);
  atEachWidth([&] { twin.check(); });
}

TEST(Matmul, CopiesAnOperandWhoseElementsLieApart) {
  Twin twin;
  twin.output(multiply(twin, twin.input(kF32, {1, 40, 70}, {0, 140, 2}),
                       twin.input(kF32, {1, 70, 50}, {0, 3, 210})));
  EXPECT_NE(twin.executable().describe().find("matmul(output0, slot"), std::string::npos);
  twin.check(3);
}

TEST(Matmul, PacksPassByPassIfKDoesNotFit) {
  Twin twin;
  twin.output(multiply(twin, twin.input(kF32, {1, 100, 3500}), twin.input(kF32, {1, 3500, 100})));
  expectTiled(twin);
  atEachWidth([&] {
    twin.check(1);
    twin.check(3);
  });
}

TEST(Matmul, StreamsALargeMatrixForOneRow) {
  Twin twin;
  const Array row = twin.input(kF32, {1, 1, 31});
  const Array matmul = multiply(twin, row, twin.input(kF32, {1, 31, 4301}));
  twin.output(twin.apply(Op::Add, {matmul, twin.input(kF32, {4301})}));
  expectTiled(twin);
  atEachWidth([&] {
    twin.check(1);
    twin.check(3);
  });
}

TEST(Matmul, StreamsHalvesForOneRow) { checkHalves(1, 31, 4301, {}, {}, {}); }

TEST(Matmul, TakesSymbolicSizes) {
  const std::vector<int64_t> kSizes[] = {{2, 2, 2}, {70, 600, 13}, {300, 3, 100}, {5, 0, 5}};
  for (const auto &symbols : kSizes) {
    Twin twin({64, 64, 64}, symbols);
    const Dim rows = Dim::symbol(0), sizeK = Dim::symbol(1), columns = Dim::symbol(2);
    const Array left = twin.input(kF32, {2, rows, sizeK});
    twin.output(multiply(twin, left, twin.input(kF32, {1, sizeK, columns})));
    expectTiled(twin);
    twin.check(2);
  }
}

TEST(Matmul, JoinsProducersAndConsumers) {
  Twin twin;
  const Array x = twin.input(kF32, {2, 40, 40}), w = twin.input(kF32, {1, 40, 40});
  const Array positive = twin.apply(Op::Abs, {x});
  const Array first = multiply(twin, positive, w);
  const Array second = multiply(twin, twin.permute(first, {0, 2, 1}), positive);
  const Array mixed = twin.reshape(twin.permute(positive, {1, 0, 2}), {2, 40, 40});
  twin.output(positive);
  twin.output(twin.apply(Op::Add, {second, x}));
  twin.output(twin.concat({first, multiply(twin, mixed, w)}, 2));
  expectTiled(twin);
  twin.check(2);
}

TEST(Matmul, FinishesItsResultWithElementwiseWork) {
  for (const Shape &shape : {Shape{70}, Shape{19, 1}, Shape{2, 19, 70}})
    for (const int layout : {0, 1}) {
      Twin twin;
      const Array x = twin.input(kF32, {2, 19, 520}), bias = twin.input(kF32, shape);
      const Array w = twin.input(kF32, {1, 520, 70}, strides(layout, 520, 70));
      const Array sum = twin.apply(Op::Add, {multiply(twin, x, w), bias});
      const Array scaled = twin.apply(Op::Mul, {sum, twin.cast(twin.scalar(3), kF32)});
      twin.output(twin.apply(Op::Select, {twin.input(DType::Bool, {19, 70}), scaled, sum}),
                  strides(layout, 19, 70));
      EXPECT_NE(twin.executable().describe().find("then kernel"), std::string::npos);
      atEachWidth([&] { twin.check(2); });
    }
}

TEST(Matmul, ReadsItsOperandsBeforeTheyAreWritten) {
  Twin twin;
  const Array x = twin.input(kF32, {1, 70, 70}), w = twin.input(kF32, {1, 70, 70});
  const Array matmul = multiply(twin, x, w);
  twin.write(w, twin.apply(Op::Abs, {w}));
  twin.write(x, matmul);
  expectTiled(twin);
  twin.check(2);
}

TEST(Matmul, RaisesOnlyTheExceptionsOfItsElements) {
  for (const auto &[factor, succeeds] : {std::pair{HUGE_VAL, true}, {0x1p127, false}})
    for (const bool swaps : {false, true}) {
      Twin twin;
      auto filled = [&](double value) {
        return twin.input(kF32, {1, 67, 67}, [=](size_t) { return floatLiteral(kF32, value); });
      };
      const Array x = filled(swaps ? factor : 2), w = filled(swaps ? 2 : factor);
      twin.write(x, multiply(twin, x, w));
      expectTiled(twin, true);
      EXPECT_EQ(twin.runAndCompare(TrapOverflow | TrapInvalid, 2), succeeds);
    }
}

TEST(Matmul, LeavesAProgramsOwnProductsRounded) {
  Twin twin;
  const Array x = twin.input(kF32, {50, 50, 1}), y = twin.input(kF32, {1, 50, 50});
  twin.output(twin.reduce(Reduction::Sum, twin.apply(Op::Mul, {x, y}), {1}, false));
  EXPECT_EQ(twin.executable().describe().find("library kernel matmul"), std::string::npos);
}

} // namespace
} // namespace sot::graph::test
