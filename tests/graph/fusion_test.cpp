// Programs that must be right, and must also take no more kernels than they need.

#include "tests/graph/twin.h"

namespace sot::graph::test {
namespace {

class Fusion : public testing::Test, protected Twin {
protected:
  Fusion() : Twin({40}, {53}) {}

  Array add(const Array &a, const Array &b) { return apply(Op::Add, {a, b}); }
  Array mul(const Array &a, const Array &b) { return apply(Op::Mul, {a, b}); }
  Array sum(const Array &a, int axis) { return reduce(Reduction::Sum, a, {axis}, true); }
  /// Exact, and too expensive to compute twice.
  Array expensive(const Array &a) { return apply(Op::FloorMod, {a, constant(kF32, 7)}); }

  size_t launches() { return executable().kernelIds().size(); }
  size_t occurrences(llvm::StringRef text) {
    const std::string description = executable().describe();
    return llvm::StringRef(description).split("\n\n").second.count(text);
  }
  void TearDown() override { check(2); }
};

TEST_F(Fusion, ContiguousLoopsCollapse) {
  output(add(input(kF32, {Dim::symbol(0), 5, 3}), input(kF32, {Dim::symbol(0), 5, 3})));
  EXPECT_EQ(occurrences("parallel "), 1U);
}

TEST_F(Fusion, LoopsFollowTheLayout) {
  output(expensive(input(kF32, {20, 30}, Shape{1, 20})), {1, 20});
  EXPECT_EQ(occurrences("parallel "), 1U);
}

TEST_F(Fusion, SiblingsShareAKernel) {
  const Array common = expensive(input(kF32, {1000}));
  output(mul(common, common));
  output(add(common, common));
  EXPECT_EQ(launches(), 1U);
  EXPECT_EQ(occurrences("floor_mod"), 1U);
}

TEST_F(Fusion, OutputsOfOppositeOrdersGetAKernelEach) {
  const Array common = expensive(input(kF32, {100, 120}, Shape{1, 100}));
  output(common, {1, 100});
  output(mul(common, common));
  EXPECT_EQ(launches(), executable().device() == Device::Cpu ? 2U : 1U);
}

TEST_F(Fusion, RowReductionsKeepExpensiveValuesInARowBuffer) {
  const Array x = input(kF32, {300, Dim::symbol(0)});
  const Array weights = expensive(apply(Op::Sub, {x, reduce(Reduction::Max, x, {1}, true)}));
  output(mul(weights, sum(weights, 1)));
  EXPECT_EQ(launches(), 1U);
  EXPECT_EQ(occurrences("floor_mod"), 1U);
}

TEST_F(Fusion, ShortRowsAreVectorisedAcross) {
  const Array x = expensive(input(kF32, {101, 5}));
  output(mul(x, sum(x, 1)));
  EXPECT_EQ(launches(), 1U);
  EXPECT_EQ(occurrences("floor_mod"), 1U);
}

TEST_F(Fusion, ExpensiveBroadcastValuesAreComputedOnce) {
  output(add(input(kF32, {100, 64}), expensive(input(kF32, {64}))));
  EXPECT_EQ(launches(), 2U);
}

TEST_F(Fusion, ReshapesSlicesAndConcatsFuse) {
  const Array x = input(kF32, {6, 128});
  const Array heads = reshape(mul(x, sum(x, 1)), {6, 4, 32});
  const Array turned =
      concat({apply(Op::Neg, {slice(heads, 2, 16, 16)}), slice(heads, 2, 0, 16)}, 2);
  output(add(heads, mul(turned, input(kF32, {6, 1, 32}))));
  EXPECT_EQ(launches(), 1U);
}

TEST_F(Fusion, PairwiseWorkOnTriplesStoresOnlyTheirColumns) {
  const Array points = input(kF32, {70, 3});
  const Array offset = apply(Op::Sub, {reshape(points, {1, 70, 3}), reshape(points, {70, 1, 3})});
  output(sum(mul(offset, expensive(sum(mul(offset, offset), 2))), 1));
  EXPECT_EQ(launches(), executable().device() == Device::Cpu ? 2U : 1U);
  EXPECT_LE(executable().arenaBytes({}), 1024);
}

TEST_F(Fusion, UpdatesOfManyTensorsRunInPlaceOnOneKernel) {
  for (int i = 0; i < 20; ++i) {
    const Array value = input(kF32, {9, 11}), speed = input(kF32, {9, 11});
    write(speed, add(speed, input(kF32, {9, 11})));
    write(value, add(value, mul(speed, speed)));
  }
  EXPECT_EQ(launches(), 20U);
  EXPECT_TRUE(llvm::all_equal(executable().kernelIds()));
  EXPECT_EQ(occurrences("slot"), 0U);
}

TEST_F(Fusion, AlternatingWritesFillTheOutputInOnePass) {
  const Array x = input(kF32, {30, 40}), result = cast(x, kF32);
  const Array even = slice(x, 1, 0, 20, 2), odd = slice(x, 1, 1, 20, 2);
  write(slice(result, 1, 0, 20, 2), mul(even, odd));
  write(slice(result, 1, 1, 20, 2), add(even, odd));
  output(result);
  EXPECT_EQ(launches(), 1U);
}

TEST_F(Fusion, OverlappingWritesAreStaged) {
  const Array x = input(kF32, {200});
  write(slice(x, 0, 1, 199), add(slice(x, 0, 1, 199), slice(x, 0, 0, 199)));
  EXPECT_EQ(launches(), 2U);
}

TEST_F(Fusion, SwappedInputsKeepTheirOldValues) {
  const Array x = input(kF32, {50}), y = input(kF32, {50}), old = cast(x, kF32);
  write(x, y);
  write(y, old);
  EXPECT_TRUE(executable().writesInput(0) && executable().writesInput(1));
}

TEST_F(Fusion, RepeatedStencilsTakeTwoTemporaries) {
  const Dim inner = Dim::symbol(0) - 2;
  const Array u = input(kF32, {inner + 2, inner + 2});
  auto window = [&](int row, int column) {
    return slice(slice(u, 0, row, inner), 1, column, inner);
  };
  for (int sweep = 0; sweep < 6; ++sweep)
    write(window(1, 1), add(add(window(0, 1), window(2, 1)), add(window(1, 0), window(1, 2))));
  EXPECT_GT(occurrences("slot1"), 0U);
  EXPECT_EQ(occurrences("slot2"), 0U);
}

TEST_F(Fusion, WritingOneRowTouchesOnlyThatRow) {
  const Array table = input(kF32, {500, 16});
  write(slice(table, 0, Dim::symbol(0), 1), input(kF32, {16}));
  EXPECT_LT(executable().work({53}), 100);
  EXPECT_FALSE(executable().writesInput(1));
}

TEST_F(Fusion, LongChainsAreCutIntoBoundedKernels) {
  Array x = input(DType::I32, {20}), y = input(DType::I32, {20});
  for (int step = 0; step < 1500; ++step) x = std::exchange(y, add(x, y));
  output(y);
  EXPECT_GT(launches(), 1U);
  EXPECT_LT(launches(), 40U);
}

} // namespace
} // namespace sot::graph::test
