#include "graph/autodiff/differentiate.h"
#include "graph/autodiff/partition.h"
#include "graph/compile.h"
#include "graph/ops/builder.h"
#include "graph/passes/passes.h"
#include "tests/graph/device.h"
#include "tests/graph/reference.h"

#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <numeric>
#include <random>

namespace sot::graph {
namespace {

using Values = std::vector<double>;
using Example = std::function<Tensor(Builder &, Tensor x, Tensor y)>;

constexpr int64_t kRows = 3, kColumns = 5;

/// The graphs that CUDA's back end had to leave to the CPU's.
int refusedGraphs = 0;

std::unique_ptr<Executable> compileWherePossible(Graph graph) {
  removeDeadNodes(graph);
  if (test::testedDevice == Device::Cpu || llvm::none_of(graph.nodes, findCudaObstacle))
    return test::compileForTest(graph);
  ++refusedGraphs;
  return compile(graph, {});
}

/// A function of a matrix `x`, whose number of rows is a symbol, and a row `y`.
class Differentiated {
public:
  explicit Differentiated(const Example &function) {
    Assumptions assumptions;
    Builder builder(assumptions);
    const Tensor x =
        builder.input(DType::F64, {assumptions.addSymbol(kRows), kColumns}, {kColumns, 1});
    const Tensor result = function(builder, x, builder.input(DType::F64, {kColumns}, {1}));
    builder.output(result, rowMajorStrides(builder.shape(result)));
    resultSize = assumptions.hint(elementCount(builder.shape(result)));
    forward = builder.finish();
    backward = differentiate(forward, 2, {{0, {kColumns, 1}}, {1, {1}}});
    verify(backward);
  }

  /// The gradients of `x` and `y`, one after the other as in `point`.
  Values gradient(Values point, const Values &seed) const {
    const auto code = compileWherePossible(backward);
    Values result(point.size());
    for (const bool atEnd : {true, false}) {
      const test::GuardedMemory given(DType::F64, seed.size(), atEnd),
          ofX(DType::F64, kRows * kColumns, atEnd), ofY(DType::F64, kColumns, atEnd);
      llvm::copy(seed, static_cast<double *>(given.at(0)));
      run(*code, {point.data(), rowOf(point), given.at(0)}, {ofX.at(0), ofY.at(0)});
      std::copy_n(static_cast<double *>(ofX.at(0)), kRows * kColumns, result.data());
      std::copy_n(static_cast<double *>(ofY.at(0)), kColumns, rowOf(result));
    }
    return result;
  }

  void expectFiniteDifferences(double low = 0.2, double high = 0.9) const {
    std::mt19937 random(7); // NOLINT(cert-msc32-c, cert-msc51-cpp)
    auto draw = [&](size_t count) {
      Values values(count);
      for (double &value : values) value = std::uniform_real_distribution(low, high)(random);
      return values;
    };
    const Values point = draw((kRows + 1) * kColumns), seed = draw(resultSize);
    const auto code = compileWherePossible(forward);
    auto lossWith = [&](size_t position, double step) {
      Values moved = point, result(resultSize);
      moved[position] += step;
      run(*code, {moved.data(), rowOf(moved)}, {result.data()});
      return std::inner_product(result.begin(), result.end(), seed.begin(), 0.0);
    };
    constexpr double kStep = 1e-6;
    const Values derivatives = gradient(point, seed);
    for (auto [position, derivative] : llvm::enumerate(derivatives))
      EXPECT_NEAR(derivative,
                  (lossWith(position, kStep) - lossWith(position, -kStep)) / (2 * kStep),
                  1e-7 * (1 + std::abs(derivative)))
          << "element " << position;
  }

  Graph forward, backward;
  size_t resultSize = 0;

private:
  static double *rowOf(Values &point) { return &point[kRows * kColumns]; }
  static void run(const Executable &code, llvm::ArrayRef<void *> inputs,
                  llvm::ArrayRef<void *> outputs) {
    EXPECT_TRUE(test::runForTest(code, {inputs, outputs, {}, kRows}));
  }
};

TEST(Autodiff, ElementwiseOperationsMatchFiniteDifferences) {
  refusedGraphs = 0;
  for (const OpInfo &row : allOps()) {
    if (!row.is(OpInfo::Elementwise) || row.is(OpInfo::Tests) || !row.accepts(DType::F64) ||
        row.op == Op::Cast || hasCondition(row.op))
      continue;
    SCOPED_TRACE(row.name.str());
    const Differentiated function([&](Builder &b, Tensor x, Tensor y) {
      const Tensor operands[] = {x, y, x};
      return b.apply(row.op, llvm::ArrayRef(operands, row.arity));
    });
    if (row.op == Op::Acosh)
      function.expectFiniteDifferences(1.2, 3);
    else
      function.expectFiniteDifferences();
    if (!row.is(OpInfo::Libm) && row.op != Op::Sqrt && row.op != Op::Pow)
      function.expectFiniteDifferences(-3, 3);
  }
  EXPECT_EQ(refusedGraphs, 0);
}

TEST(Autodiff, ViewsReductionsAndCompositesMatchFiniteDifferences) {
  const Example functions[] = {
      [](Builder &b, Tensor x, Tensor y) {
        return b.apply(Op::Select, {b.apply(Op::Less, {x, y}), x, y});
      },
      [](Builder &b, Tensor x, Tensor) {
        return b.permute(b.reshape(x, {Dim::symbol(0), 1, kColumns}), {2, 0, 1});
      },
      [](Builder &b, Tensor x, Tensor y) {
        return b.concat({b.reshape(y, {1, kColumns}), x, x}, 0);
      },
      // Side by side with a gap, overlapping, and along an axis of symbolic length.
      [](Builder &b, Tensor x, Tensor) {
        return b.apply(Op::Mul, {b.slice(x, 1, 3, 2), b.slice(x, 1, 0, 2)});
      },
      [](Builder &b, Tensor x, Tensor) {
        return b.apply(Op::Mul, {b.slice(x, 1, 1, 3), b.slice(x, 1, 0, 3)});
      },
      [](Builder &b, Tensor x, Tensor) {
        const Dim rest = Dim::symbol(0) - 1;
        return b.apply(Op::Mul, {b.slice(x, 0, 1, rest), b.slice(x, 0, rest, 1)});
      },
      [](Builder &b, Tensor x, Tensor) { return b.reduce(Reduction::Sum, x, {0}, false); },
      [](Builder &b, Tensor x, Tensor) { return b.reduce(Reduction::Max, x, {1}, true); },
      [](Builder &b, Tensor x, Tensor) { return b.reduce(Reduction::Min, x, {0, 1}, false); },
      [](Builder &b, Tensor x, Tensor) { return b.slice(x, 1, 1, 2, 3); },
      [](Builder &b, Tensor x, Tensor) { return b.slice(x, 1, 4, 3, -2); },
      [](Builder &b, Tensor x, Tensor) {
        return b.slice(x, 0, Dim::symbol(0) - 1, Dim::symbol(0), -1);
      },
      [](Builder &b, Tensor x, Tensor) { return b.gather(x, 0, b.broadcast(b.iota(2), {3, 2})); },
      [](Builder &b, Tensor x, Tensor) { return b.gather(x, 1, b.iota(Dim::symbol(0))); },
      [](Builder &b, Tensor x, Tensor y) { return b.matmul(x, y); },
      // Batches that share a matrix, and a matrix that two matmuls use.
      [](Builder &b, Tensor x, Tensor y) {
        return b.matmul(b.reshape(x, {Dim::symbol(0), 1, kColumns, 1}),
                        b.broadcast(y, {2, 1, kColumns}));
      },
      [](Builder &b, Tensor x, Tensor) {
        const Tensor weight = b.matmul(b.permute(x, {1, 0}), x);
        return b.matmul(b.matmul(x, weight), weight);
      },
      [](Builder &b, Tensor x, Tensor) { return b.matmul(x, b.permute(x, {1, 0})); },
      [](Builder &b, Tensor x, Tensor) { return b.call("cumsum", x, {{"axis", {0}}})[0]; },
      [](Builder &b, Tensor x, Tensor) { return b.call("cummax", x, {{"axis", {0}}})[0]; },
      // One value that two library operations use.
      [](Builder &b, Tensor x, Tensor) {
        return b.apply(Op::Mul, {b.call("cummin", x, {{"axis", {1}}})[0],
                                 b.call("cumsum", x, {{"axis", {1}}})[0]});
      },
      [](Builder &b, Tensor x, Tensor) { return b.softmax(x, 0); },
      [](Builder &b, Tensor x, Tensor) { return b.logSoftmax(x, 1); },
      [](Builder &b, Tensor x, Tensor) { return b.logsumexp(x, {1}, false); },
      [](Builder &b, Tensor x, Tensor) { return b.apply(Op::Sub, {x, b.mean(x, {1}, true)}); },
  };
  refusedGraphs = 0;
  for (auto [number, function] : llvm::enumerate(functions)) {
    SCOPED_TRACE(number);
    Differentiated(function).expectFiniteDifferences();
  }
  // Each function has two graphs. Only matmuls, scans and the gradients of gathers may be refused.
  EXPECT_LT(refusedGraphs, std::ssize(functions) * 2 / 3);
}

Values filled(double x, double y) {
  Values point(kRows * kColumns, x);
  point.resize((kRows + 1) * kColumns, y);
  return point;
}

TEST(Autodiff, TiesShareTheGradient) {
  const Differentiated larger(
      [](Builder &b, Tensor x, Tensor y) { return b.apply(Op::Maximum, {x, y}); });
  EXPECT_EQ(larger.gradient(filled(2, 2), Values(kRows * kColumns, 1)), filled(0.5, 0.5 * kRows));
  const Differentiated largest(
      [](Builder &b, Tensor x, Tensor) { return b.reduce(Reduction::Max, x, {1}, false); });
  EXPECT_EQ(largest.gradient(filled(2, 2), Values(kRows, kColumns)), filled(1, 0));
}

TEST(Autodiff, CastsPassTheGradientBetweenFloatsOnly) {
  const Differentiated function([](Builder &b, Tensor x, Tensor y) {
    return b.apply(Op::Add, {b.cast(b.cast(x, DType::F32), DType::F64),
                             b.cast(b.cast(y, DType::I32), DType::F64)});
  });
  EXPECT_EQ(function.gradient(filled(2, 2), Values(kRows * kColumns, 0.1)), filled(0.1F, 0));
}

TEST(Autodiff, ACustomGradientTakesTheGradientAndIsNotComputed) {
  const Differentiated function(
      [](Builder &b, Tensor x, Tensor y) { return b.customGradient(b.apply(Op::Exp, x), y); });
  EXPECT_EQ(function.gradient(filled(2, 2), Values(kRows * kColumns, 1)), filled(0, kRows));
  EXPECT_EQ(readInputs(function.backward, 3), (std::vector{false, false, true}));
}

TEST(Autodiff, AHeldValueIsConstantInItsProxyButNotInTheGradient) {
  const Differentiated cube([](Builder &b, Tensor x, Tensor) {
    const Tensor square = b.apply(Op::Mul, {x, x});
    const Tensor derivative = b.apply(Op::Mul, {b.hold(square), b.constant(DType::F64, 3)});
    return b.customGradient(b.apply(Op::Mul, {square, x}), b.apply(Op::Mul, {x, derivative}));
  });
  cube.expectFiniteDifferences();
  const Graph second = differentiate(cube.backward, 3, {{0, {kColumns, 1}}});
  Values x(kRows * kColumns, 2), ones(x.size(), 1), result(x.size());
  const std::vector<void *> inputs = {x.data(), x.data(), ones.data(), ones.data(), ones.data()};
  ASSERT_TRUE(compile(second, {})->run({inputs, result.data(), {}, kRows}));
  EXPECT_EQ(result, Values(x.size(), 12));
}

TEST(Autodiff, ExpensiveValuesAreSavedUnlessMemoryCostsMore) {
  const Differentiated function([](Builder &b, Tensor x, Tensor y) {
    const Tensor expensive = b.apply(Op::Pow, {b.apply(Op::Add, {x, y}), x});
    return b.apply(Op::Mul, {b.apply(Op::Neg, expensive), x});
  });
  const Partitioner partitioner(function.forward, function.backward, 3, {false});
  EXPECT_TRUE(partitioner.split(HUGE_VAL).savedBytes.empty());
  const Passes passes = partitioner.split(1);
  ASSERT_EQ(passes.savedBytes, Shape{Dim::symbol(0) * kColumns * sizeof(double)});

  Values point((kRows + 1) * kColumns, 1.5), seed(function.resultSize, 1);
  Values result(seed.size()), saved(seed.size()), derivatives(point.size());
  double *const row = &point[seed.size()];
  ASSERT_TRUE(compile(passes.forward, {})
                  ->run({{point.data(), row}, {result.data(), saved.data()}, {}, kRows}));
  ASSERT_TRUE(compile(passes.backward, {})
                  ->run({{point.data(), row, seed.data(), nullptr, saved.data()},
                         {derivatives.data(), &derivatives[seed.size()]},
                         {},
                         kRows}));
  EXPECT_EQ(derivatives, function.gradient(point, seed));
}

TEST(Autodiff, ResultsAreSavedButNotTheNodeThatHasThem) {
  const Differentiated function([](Builder &b, Tensor x, Tensor) {
    const auto found = b.call("cummax", b.apply(Op::Sin, x), {{"axis", {1}}});
    return b.apply(Op::Mul, {b.apply(Op::Exp, found[0]), b.cast(found[1], DType::F64)});
  });
  function.expectFiniteDifferences();
  for (const double byteCost : {1e-3, 1.0, HUGE_VAL}) {
    const Passes passes =
        Partitioner(function.forward, function.backward, 3, {true}).split(byteCost);
    verify(passes.forward);
    verify(passes.backward);
  }
}

TEST(Autodiff, ShallowMatmulsThatShareAnOperandAreJoined) {
  Assumptions assumptions;
  Builder b(assumptions);
  const Tensor weight = b.input(DType::F32, {64, 64}, {64, 1});
  Tensor state = b.input(DType::F32, {2, 64}, {64, 1});
  for (int step = 0; step < 3; ++step) state = b.matmul(state, weight);
  b.output(state, {64, 1});
  const Graph backward = differentiate(b.finish(), 2, {{0, {64, 1}}});
  const Node &gradient = backward[backward.outputs[0].value];
  ASSERT_EQ(gradient.info().name, "dot") << print(backward);
  EXPECT_EQ(backward[gradient.operands[0]].shape, (Shape{64, 6}));
}

TEST(Autodiff, RefusesWhatHasNoRule) {
  const Example functions[] = {
      [](Builder &b, Tensor x, Tensor) { return b.reduce(Reduction::Prod, x, {0}, false); },
      [](Builder &b, Tensor x, Tensor) { return b.slice(x, 1, 0, 2, Dim::symbol(0)); },
      [](Builder &b, Tensor x, Tensor) { return b.call("cumprod", x)[0]; },
      [](Builder &b, Tensor x, Tensor y) {
        b.write(x, y);
        return x;
      },
  };
  for (const Example &function : functions)
    EXPECT_THROW(Differentiated{function}, std::invalid_argument);
}

} // namespace
} // namespace sot::graph
