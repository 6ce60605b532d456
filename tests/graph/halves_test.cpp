// Conversions of halves, against LLVM's own software floating point.

#include "tests/graph/twin.h"

#include <llvm/ADT/APFloat.h>

#include <cmath>

namespace sot::graph::test {
namespace {

constexpr int64_t kCount = 1 << 16;

const llvm::fltSemantics &semanticsOf(DType half) {
  return half == DType::F16 ? llvm::APFloat::IEEEhalf() : llvm::APFloat::BFloat();
}

double valueOf(DType half, uint64_t bits) {
  return llvm::APFloat(semanticsOf(half), llvm::APInt(16, bits)).convertToDouble();
}

double nearest(DType half, double value) {
  llvm::APFloat number(value);
  bool inexact = false;
  number.convert(semanticsOf(half), llvm::APFloat::rmNearestTiesToEven, &inexact);
  return number.convertToDouble();
}

/// Rounds `values` to a half and back.
void addRoundTrip(Twin &twin, DType half, DType wide, const std::vector<double> &values) {
  const Array x = twin.input(wide, {std::ssize(values)},
                             [&](size_t i) { return floatLiteral(wide, values[i]); });
  std::vector<int64_t> expected(values.size());
  for (size_t i = 0; i < values.size(); ++i)
    expected[i] = floatLiteral(wide, nearest(half, literalAsFloat(x[i])));
  twin.output(twin.adopt(twin.builder.cast(twin.builder.cast(x.tensor, half), wide), expected));
}

TEST(Halves, WidenExactly) {
  for (DType half : {DType::F16, DType::BF16}) {
    Twin twin;
    const Array x = twin.input(half, {kCount}, [](size_t i) { return static_cast<int64_t>(i); });
    std::vector<int64_t> expected(kCount);
    for (int64_t i = 0; i < kCount; ++i) expected[i] = floatLiteral(DType::F32, valueOf(half, i));
    twin.output(twin.adopt(twin.builder.cast(x.tensor, DType::F32), expected));
    twin.output(twin.slice(x, 0, kCount - 1, 1001, -3));
    twin.check();
  }
}

TEST(Halves, RoundOnceToTheNearestAroundTies) {
  for (DType half : {DType::F16, DType::BF16})
    for (DType wide : {DType::F32, DType::F64}) {
      std::vector<double> values = {1e300, -1e-300, 65519, 65520, 3.4e38};
      const double nudge = wide == DType::F32 ? 0x1p-22 : 0x1p-40;
      for (int64_t bits = 0; bits + 1 < kCount; bits += 11) {
        const double low = valueOf(half, bits), tie = (low + valueOf(half, bits + 1)) / 2;
        values.insert(values.end(), {low, tie, tie * (1 - nudge), tie * (1 + nudge)});
      }
      Twin twin;
      addRoundTrip(twin, half, wide, values);
      twin.executable(wide == DType::F64);
      twin.check();
    }
}

TEST(Halves, RaiseWhatTheirConversionShould) {
  constexpr unsigned kAll = TrapOverflow | TrapUnderflow | TrapInvalid;
  const std::pair<double, unsigned> cases[] = {
      {65520, TrapOverflow}, {1e-7, TrapUnderflow}, {65519, 0},
      {0x1p-20, 0},          {HUGE_VAL, 0},         {NAN, 0}};
  for (const auto &[value, raised] : cases) {
    Twin twin;
    addRoundTrip(twin, DType::F16, DType::F32, std::vector(19, value));
    EXPECT_TRUE(twin.runAndCompare(kAll & ~raised)) << value;
    if (raised != 0) {
      EXPECT_FALSE(twin.runAndCompare(raised)) << value;
    }
  }
}

TEST(Halves, AreNotComputedIn) {
  Twin twin;
  const Tensor x = twin.input(DType::BF16, {4}).tensor;
  EXPECT_THROW(twin.builder.apply(Op::Add, {x, x}), std::invalid_argument);
  EXPECT_THROW(twin.builder.apply(Op::Less, {x, x}), std::invalid_argument);
  EXPECT_THROW(twin.builder.reduce(Reduction::Max, x, {0}, false), std::invalid_argument);
}

} // namespace
} // namespace sot::graph::test
