// Runs a launch table that no compiler made.

#include "graph/runtime/executable.h"
#include "graph/runtime/library/kernels.h"

#include <gtest/gtest.h>

#include <bit>
#include <numeric>

namespace sot::graph {
namespace {

uint8_t countUp(const int64_t *parameters, int64_t begin, int64_t end, void * /*scratch*/) {
  auto *out = std::bit_cast<int64_t *>(parameters[0]);
  std::iota(out + begin, out + end, begin);
  return 0;
}

TEST(RuntimeAlone, RunsALaunchTableOnSeveralThreads) {
  Program program{.code = {std::make_shared<const MachineCode>(MachineCode{countUp})}};
  LaunchTable &table = program.table;
  table.sizes.steps = {{Formula::Constant, 0, 0}, {Formula::Symbol, 0, 0}, {Formula::Add, 1, 1}};
  table.nonNegatives = {1};
  table.launches.push_back(
      {.arguments = {{LaunchTable::Argument::Output}}, .extent = 2, .work = 2});
  const Executable executable(std::move(program));

  constexpr int64_t kHalf = 1 << 18;
  std::vector<int64_t> out(2 * kHalf), expected(2 * kHalf);
  std::iota(expected.begin(), expected.end(), 0);
  EXPECT_FALSE(executable.run({{}, {out.data()}, {}, {-1}}));
  EXPECT_TRUE(executable.run({{}, {out.data()}, {}, {kHalf}, 0, 3}));
  EXPECT_EQ(out, expected);
}

TEST(RuntimeAlone, HasTheLibraryKernels) { EXPECT_NE(library::findKernel("matmul"), nullptr); }

} // namespace
} // namespace sot::graph
