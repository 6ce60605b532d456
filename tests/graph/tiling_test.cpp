#include "tests/graph/twin.h"

namespace sot::graph::test {
namespace {

bool isTiled(Twin &twin) {
  const bool isCuda = twin.executable().device() == Device::Cuda;
  return twin.executable().describe().find(isCuda ? " tile " : "transposed") != std::string::npos;
}

TEST(Tiling, TransposesEveryItemSizeWithRaggedEdges) {
  for (DType dtype : {DType::Bool, DType::I16, DType::F32, DType::F64})
    for (const Shape &shape : {Shape{1030, 67}, Shape{17, 300}}) {
      Twin twin;
      twin.output(twin.permute(twin.input(dtype, shape), {1, 0}));
      EXPECT_TRUE(isTiled(twin));
      twin.check(3);
    }
}

TEST(Tiling, FusesWithWorkInTheOtherOrder) {
  Twin twin({70, 90}, {67, 263});
  const Dim rows = Dim::symbol(0), columns = Dim::symbol(1);
  const Array sum = twin.input(DType::F32, {rows, columns});
  const Array floats = twin.permute(twin.input(DType::F32, {columns, rows}), {1, 0});
  const Array bytes = twin.permute(twin.input(DType::I8, {columns, rows}), {1, 0});
  const Array scaled = twin.apply(Op::Mul, {floats, twin.input(DType::F32, {rows, 1})});
  twin.write(
      sum, twin.apply(Op::Add, {twin.apply(Op::Add, {sum, scaled}), twin.cast(bytes, DType::F32)}));
  EXPECT_TRUE(isTiled(twin));
  twin.check(3);
}

TEST(Tiling, FindsTheAxisThatIsReadInAnyPermutation) {
  for (const std::vector<int> &order :
       {std::vector{0, 2, 3, 1}, {0, 3, 1, 2}, {3, 2, 1, 0}, {3, 0, 2, 1}}) {
    Twin twin;
    twin.output(twin.permute(twin.input(DType::I32, {8, 9, 5, 35}), order));
    EXPECT_TRUE(isTiled(twin));
    twin.check(3);
  }
}

TEST(Tiling, ReachesPastTheLoopOfARepeat) {
  Twin twin;
  const Array columns = twin.input(DType::U8, {70, 1, 90}, {1, 0, 70});
  twin.output(twin.reshape(twin.broadcast(columns, {70, 3, 90}), {70, 270}));
  EXPECT_TRUE(isTiled(twin));
  twin.check(3);
}

TEST(Strides, OfEverySmallStepAreReadAndWrittenWithoutTheirGaps) {
  for (DType dtype : {DType::Bool, DType::I16, DType::F32, DType::I64})
    for (int64_t step : {-5, -3, -2, -1, 2, 3, 4, 6, 8, 9})
      for (int64_t length : {5, 131}) {
        Twin twin;
        const int64_t span = (length - 1) * std::abs(step) + 1;
        auto stepped = [&] {
          return twin.slice(twin.input(dtype, {span}), 0, step < 0 ? span - 1 : 0, length, step);
        };
        const Array target = stepped(), source = stepped();
        twin.write(target, twin.apply(Op::Maximum, {target, source}));
        twin.check();
      }
}

TEST(Tiling, AddsAMatrixToItsOwnTransposeInPlace) {
  Twin twin;
  const Array x = twin.input(DType::F64, {150, 150});
  twin.write(x, twin.apply(Op::Add, {x, twin.permute(x, {1, 0})}));
  EXPECT_TRUE(isTiled(twin));
  twin.check(3);
}

} // namespace
} // namespace sot::graph::test
