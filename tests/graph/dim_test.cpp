#include "graph/ir/dim.h"

#include <gtest/gtest.h>

#include <random>

namespace sot::graph {
namespace {

Dim s(unsigned number) { return Dim::symbol(number); }

TEST(Dim, EqualPolynomialsCompareEqual) {
  EXPECT_EQ(s(0) * 12 * 64, s(0) * 768);
  EXPECT_EQ((s(0) + 1) * (s(0) - 1), s(0) * s(0) - 1);
  EXPECT_EQ((s(0) * s(1)).hash(), (s(1) * s(0)).hash());
  EXPECT_TRUE((s(0) + 2 - s(0)).isConstant());
  EXPECT_EQ(s(7).asSymbol(), 7U);
  EXPECT_FALSE((s(7) * 2).asSymbol());
  EXPECT_EQ((s(0) * 4 + 1).str(), "s0*4 + 1");
}

TEST(Dim, ExactDivisionsSimplify) {
  EXPECT_EQ(floorDiv(s(0) * s(1) * 6, s(1) * 3), s(0) * 2);
  EXPECT_EQ(floorDiv((s(0) + 1) * (s(1) - 2), s(0) + 1), s(1) - 2);
  EXPECT_EQ(floorDiv(s(0) * 4 + 3, 4), s(0));
  EXPECT_EQ(floorMod(s(0) * 4 - 1, 4), 3);
  EXPECT_EQ(floorDiv(Dim(-7), 2), -4);
  EXPECT_EQ(minimum(s(0) + 1, s(0)), s(0));
}

TEST(Dim, OverflowIsReported) {
  EXPECT_THROW(Dim(INT64_MAX) + 1, std::overflow_error);
  EXPECT_THROW(floorDiv(s(0), 0), std::overflow_error);
  EXPECT_FALSE((s(0) * s(0)).evaluate({INT64_MAX}));
  EXPECT_FALSE(floorDiv(Dim(1), s(0)).evaluate({0}));
  auto grow = [] {
    Dim value = s(0);
    for (int i = 0; i < 100; ++i) value = floorDiv(value, 3) + floorMod(value, 5);
  };
  EXPECT_THROW(grow(), std::overflow_error);
}

TEST(Dim, SimplificationKeepsValues) {
  std::mt19937 random(1);
  const std::vector<int64_t> symbols = {7, -3, 12};
  for (int round = 0; round < 2000; ++round) {
    std::vector<std::pair<Dim, Dim>> pool = {{s(0), 7}, {s(1), -3}, {s(2), 12}, {4, 4}, {-2, -2}};
    for (int step = 0; step < 4; ++step) {
      const auto [a, x] = pool[random() % pool.size()];
      const auto [b, y] = pool[random() % pool.size()];
      if (y == 0) continue;
      const std::pair<Dim, Dim> results[] = {{a + b, x + y},
                                             {a - b, x - y},
                                             {a * b, x * y},
                                             {floorDiv(a, b), floorDiv(x, y)},
                                             {floorMod(a, b), floorMod(x, y)},
                                             {maximum(a, b), maximum(x, y)}};
      pool.push_back(results[random() % std::size(results)]);
      ASSERT_EQ(pool.back().first.evaluate(symbols), pool.back().second.constant());
    }
  }
}

TEST(Assumptions, RecordEachConditionOnce) {
  Assumptions assumptions({5, 5});
  EXPECT_TRUE(assumptions.equal(s(0), s(1)));
  EXPECT_TRUE(assumptions.equal(s(1), s(0)));
  EXPECT_TRUE(assumptions.less(s(0), s(0) + 1));
  EXPECT_FALSE(assumptions.less(s(0), 2));
  ASSERT_EQ(assumptions.conditions().size(), 2U);
  EXPECT_EQ(assumptions.conditions()[0].str(), "s0 - s1 == 0");
  EXPECT_TRUE(assumptions.conditions()[1].holds({2, 0}));
  EXPECT_FALSE(assumptions.conditions()[1].holds({1, 0}));
}

} // namespace
} // namespace sot::graph
