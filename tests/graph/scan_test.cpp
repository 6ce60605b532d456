#include "graph/ir/literal.h"
#include "tests/graph/text/parse.h"
#include "tests/graph/twin.h"

#include <cmath>

namespace sot::graph::test {
namespace {

/// The results of a scan, beside those of a plain loop.
std::vector<Array> scan(Twin &twin, llvm::StringRef name, const Array &x, int64_t axis) {
  const bool isExtremum = name == "cummax" || name == "cummin";
  const int64_t length = twin.valueOf(x.shape[axis]);
  const int64_t inner = twin.valueOf(elementCount(llvm::ArrayRef(x.shape).drop_front(axis + 1)));
  std::vector<int64_t> values(x.size()), positions(x.size());
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    values[i] = x[i];
    positions[i] = i / inner % length;
    if (positions[i] == 0) continue;
    const int64_t before = values[i - inner];
    const Op beats = name == "cummax" ? Op::GreaterEqual : Op::LessEqual;
    if (!isExtremum) {
      values[i] = referenceApply(name == "cumsum" ? Op::Add : Op::Mul, x.dtype, {before, x[i]});
    } else if (referenceApply(beats, x.dtype, {x[i], before}) == 0 &&
               referenceApply(Op::Equal, x.dtype, {x[i], x[i]}) != 0) {
      values[i] = before;
      positions[i] = positions[i - inner];
    }
  }
  const auto results = twin.builder.call(name, x.tensor, {{"axis", {axis}}});
  std::vector<Array> arrays{twin.adopt(results[0], values)};
  if (isExtremum) arrays.push_back(twin.adopt(results[1], positions));
  return arrays;
}

void outputAllScans(Twin &twin, const Array &x, const Shape &strides = {}) {
  for (const char *name : {"cumsum", "cumprod", "cummax", "cummin"})
    for (int64_t axis = 0; axis < std::ssize(x.shape); ++axis)
      for (const Array &result : scan(twin, name, x, axis)) twin.output(result, strides);
}

TEST(Scan, TakesAnyAxisDTypeAndLayout) {
  const Shape kRead[] = {{}, {1, 3, 21}, {-600, 80, 2}, {0, 1, 7}}, kWritten[] = {{}, {1, 3, 21}};
  for (const DType dtype : {kF32, kF64, DType::I32, DType::I64})
    for (const Shape &read : kRead)
      for (const Shape &written : kWritten) {
        Twin twin;
        outputAllScans(twin, twin.input(dtype, {3, 7, 37}, read), written);
        twin.check();
      }
}

TEST(Scan, GivesTheBitsOfALoopOnAnyNumberOfThreads) {
  for (const Shape &shape : {Shape{70000}, Shape{33, 2100}, Shape{2, 500, 70}}) {
    Twin twin;
    outputAllScans(twin, twin.input(kF32, shape, [](size_t position) {
      return floatLiteral(kF32, 1 + std::sin(position) / 64);
    }));
    twin.check(1);
    twin.check(3);
  }
}

TEST(Scan, TakesSymbolicAndZeroSizes) {
  for (const std::vector<int64_t> &sizes : {std::vector<int64_t>{5, 40}, {0, 3}, {3, 0}, {1, 1}}) {
    Twin twin({8, 8}, sizes);
    outputAllScans(twin, twin.input(kF64, {Dim::symbol(0), 2, Dim::symbol(1)}));
    twin.check(2);
  }
  Twin twin;
  outputAllScans(twin, twin.input(kF64, {0, 2}));
  twin.check();
}

TEST(Scan, KeepsNanAndTheSignOfZero) {
  const double kValues[] = {-0.0, -0.0, 0, -HUGE_VAL, 2, NAN, 3, NAN, 1};
  Twin twin;
  outputAllScans(twin, twin.input(kF64, {9}, [&](size_t position) {
    return floatLiteral(kF64, kValues[position]);
  }));
  EXPECT_TRUE(twin.runAndCompare(0));
}

TEST(Scan, RaisesWhatALoopRaisesEvenIfUnused) {
  for (const auto &[name, succeeds] : {std::pair{"cumsum", true}, {"cumprod", false}}) {
    Twin twin;
    const Array x = twin.input(kF32, {3, 40}, [](size_t) { return floatLiteral(kF32, 0x1p60); });
    twin.builder.keep(scan(twin, name, x, 0)[0].tensor);
    twin.write(x, twin.constant(kF32, 1));
    EXPECT_EQ(twin.runAndCompare(TrapOverflow), succeeds);
  }
}

TEST(SeveralResults, ComeFromOneLaunchWhicheverAreUsed) {
  for (const int wanted : {1, 2, 3}) {
    Twin twin;
    const Array x = twin.input(kF32, {6, 9});
    for (const int number : {0, 1})
      if ((wanted >> number & 1) != 0) twin.output(scan(twin, "cummax", x, 1)[number]);
    EXPECT_EQ(twin.executable().kernelIds().size(), 1) << twin.executable().describe();
    twin.check();
  }
}

TEST(SeveralResults, JoinProducersAndConsumers) {
  Twin twin;
  const Array x = twin.input(DType::I64, {6, 6});
  const std::vector<Array> found = scan(twin, "cummin", twin.apply(Op::Abs, {x}), 0);
  twin.output(twin.concat({found[1], twin.permute(found[0], {1, 0})}, 1));
  twin.output(twin.apply(Op::Add, found));
  twin.output(scan(twin, "cumsum", found[1], 1)[0]);
  twin.write(x, found[1]);
  twin.check();
}

TEST(SeveralResults, AreUsedOnlyThroughResultNodes) {
  const std::string text = "%0: f32[3] = input {0} [1]\n%1: f32[3] = cummax %0 {axis=0}\n";
  const std::string whole = text + "%2: i64[3] = result %1 {1}\noutput %2 [1]\n";
  EXPECT_EQ(print(parse(whole)), whole);
  for (const char *line :
       {"output %1 [1]", "%2: f32[3] = neg %1", "%2: f32[3] = result %1 {1}",
        "%2: i64[3] = result %1 {2}", "%2: f32[3] = result %0 {0}", "%2: f32[3] = cumsum %1"})
    EXPECT_THROW(parse(text + line), std::invalid_argument) << line;
}

TEST(LibraryOps, SayWhatDoesNotFit) {
  Twin twin({2});
  const Tensor x = twin.input(kF32, {3}).tensor, small = twin.input(DType::I8, {3}).tensor;
  auto problem = [&](const char *name, Tensor operand, const NamedAttribute &attribute) {
    try {
      twin.builder.call(name, operand, attribute);
    } catch (const std::invalid_argument &error) {
      return std::string(error.what());
    }
    return std::string();
  };
  EXPECT_EQ(problem("add", x, {"axis", {0}}), "the graph has no library operation add");
  EXPECT_EQ(problem("dot", x, {"finite", {0}}), "dot: wrong number of operands");
  EXPECT_EQ(problem("cumsum", small, {"axis", {0}}), "cumsum: does not take int8");
  EXPECT_EQ(problem("cumsum", x, {"axis", {1}}), "cumsum: the axis is out of range");
  EXPECT_EQ(problem("cumsum", x, {"axes", {0}}), "cumsum has no attribute axes");
  EXPECT_EQ(problem("cumsum", x, {"axis", {0, 0}}), "cumsum: axis has 2 values in place of 1");
  EXPECT_EQ(problem("cumsum", x, {"axis", {Dim::symbol(0)}}), "cumsum: axis is not a constant");
}

} // namespace
} // namespace sot::graph::test
