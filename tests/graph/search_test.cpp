// Reductions that end at the first element that decides them, and division by a scalar.

#include "graph/ir/literal.h"
#include "tests/graph/twin.h"

namespace sot::graph::test {
namespace {

bool searches(Twin &twin, bool floatTraps = false) {
  return twin.executable(floatTraps).describe().find(" search") != std::string::npos;
}

TEST(Search, FindsAnElementAtEveryPosition) {
  for (Reduction reduction : {Reduction::Any, Reduction::All, Reduction::ArgMax, Reduction::ArgMin})
    for (int64_t columns : {64, 157}) {
      const bool wanted = reduction == Reduction::Any || reduction == Reduction::ArgMax;
      Twin twin({200}, {columns});
      // Row r has the wanted value from column r on, and the last row has none.
      const Array mask = twin.input(DType::Bool, {columns + 1, Dim::symbol(0)}, [&](size_t at) {
        return int64_t{(at % columns >= at / columns) == wanted};
      });
      twin.output(twin.reduce(reduction, mask, {1}, false));
      EXPECT_TRUE(searches(twin));
      twin.check(2);
    }
}

TEST(Search, GoesThroughALongArrayInBlocks) {
  for (size_t position : {0, 70'001, 199'999}) {
    Twin twin;
    const Array x =
        twin.input(DType::I32, {200'000}, [&](size_t at) { return int64_t{at >= position}; });
    twin.output(twin.reduce(Reduction::ArgMax, x, {0}, false));
    EXPECT_TRUE(searches(twin));
    twin.check(2);
  }
}

TEST(Search, SkipsNothingThatMayRaise) {
  for (bool floatTraps : {false, true}) {
    Twin twin;
    const Array x = twin.input(DType::F32, {4, 300});
    const Array isLess = twin.apply(Op::Less, {twin.apply(Op::Mul, {x, x}), x});
    twin.output(twin.reduce(Reduction::Any, isLess, {1}, false));
    EXPECT_EQ(searches(twin, floatTraps), !floatTraps);
  }
}

TEST(Division, ByAScalarIsExactAtTheEdges) {
  for (DType dtype : {DType::I8, DType::U8, DType::I16, DType::U16, DType::I32, DType::U32,
                      DType::I64, DType::U64}) {
    std::vector<int64_t> edges;
    for (int bit = 0; bit < 8 * itemSize(dtype); ++bit)
      for (uint64_t near : {-1, 0, 1, 3}) {
        edges.push_back(integerLiteral(dtype, (uint64_t{1} << bit) + near));
        edges.push_back(integerLiteral(dtype, -(uint64_t{1} << bit) - near));
      }
    const int64_t count = std::ssize(edges);
    auto edge = [&](size_t at) { return edges[at % count]; };
    Twin twin;
    const Array x = twin.input(dtype, {count, count}, edge),
                divisors = twin.input(dtype, {count, 1}, edge);
    for (Op op : {Op::FloorDiv, Op::FloorMod, Op::TruncDiv, Op::TruncMod})
      twin.output(twin.apply(op, {x, divisors}));
    twin.check();
  }
}

} // namespace
} // namespace sot::graph::test
