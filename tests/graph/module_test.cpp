// Modules written as text: they print as they were read, and run.

#include "graph/compile.h"
#include "graph/ir/literal.h"
#include "graph/module/module.h"
#include "tests/graph/text/parse.h"

#include <gtest/gtest.h>

#include <array>
#include <numeric>

namespace sot::graph::test {
namespace {

std::unique_ptr<Executable> compileText(llvm::StringRef text) {
  text = text.ltrim();
  const Module module = parseModule(text);
  EXPECT_EQ(print(module), text.str());
  return compile(module, {});
}

TEST(Module, ALoopCarriesASumAndExitsWithItsLiveValues) {
  const Module module = parseModule(R"(func @total(%0: f64[], %1: f64[], %2: i64)
  bind s0 = %2
  %3: f64 = constant 0
  for i0 < s0 carry %4 = %3
    %5: f64 = load %0[i0]
    %6: bool = lt %5, %3
    if %6
      %7: i64 = index i0
      exit 7 (%7, %4)
    %8: f64 = add %4, %5
    yield %8
  store %1[0] = %4

func @main()
)");
  const auto code = compile(module.functions[0]);
  std::array<double, 4> x = {1, 2, -3, 4};
  auto run = [&](int64_t count) {
    double total = -1;
    std::array<int64_t, 3> record = {-1};
    const int64_t arguments[] = {reinterpret_cast<int64_t>(x.data()),
                                 reinterpret_cast<int64_t>(&total), count,
                                 reinterpret_cast<int64_t>(record.data())};
    code->function(arguments, 0, 0, nullptr);
    return std::tuple(total, record[0], record[1], literalAsFloat(record[2]));
  };
  EXPECT_EQ(run(0), std::tuple(0, -1, 0, 0));
  EXPECT_EQ(run(2), std::tuple(3, -1, 0, 0));
  EXPECT_EQ(run(4), std::tuple(-1, 7, 2, 3));
}

TEST(Module, WhileAndIfCountCollatzSteps) {
  const auto code = compileText(R"(
func @steps(%0: i64[], %1: i64[])
  %2: i64 = constant 0
  %3: i64 = constant 1
  %4: i64 = constant 3
  for i0 < 3
    %5: i64 = load %0[i0]
    while carry %6 = %5, %7 = %2
      %8: bool = gt %6, %3
    do %8
      %9: i64 = and %6, %3
      %10: bool = eq %9, %2
      if %10 gives %11: i64
        %12: i64 = shr %6, %3
        yield %12
      else
        %13: i64 = mul %6, %4
        %14: i64 = add %13, %3
        yield %14
      %15: i64 = add %7, %3
      yield %11, %15
    store %1[i0] = %7

func @main()
  %0: i64[3] = input 0
  %1: i64[3] = output 0
  call @steps(%0, %1)
)");
  std::array<int64_t, 3> starts = {1, 6, 27}, steps{};
  ASSERT_TRUE(code->run({{starts.data()}, {steps.data()}}));
  EXPECT_EQ(steps, (std::array<int64_t, 3>{0, 8, 111}));
}

TEST(Module, AParallelLoopInsideASequentialOneIsVectorised) {
  const auto code = compileText(R"(
hints {100}

func @rows(%0: f32[], %1: f64)
  %2: f32 = cast %1
  for i0 < 3
    parallel i1 < s0
      %3: f32 = load %0[i0*s0 + i1]
      %4: f32 = add %3, %2
      store %0[i0*s0 + i1 + s0] = %4

func @main()
  %0: f32[s0*4] = input 0
  %1: f64 = scalar 0
  call @rows(%0, %1)
)");
  constexpr int64_t kColumns = 37;
  std::vector<float> rows(4 * kColumns), expected(rows.size());
  std::iota(rows.begin(), rows.begin() + kColumns, 0.0F);
  std::iota(expected.begin(), expected.end(), 0.0F);
  ASSERT_TRUE(code->run({{rows.data()}, {}, {kColumns}, {kColumns}, 0, 2}));
  EXPECT_EQ(rows, expected);
  EXPECT_TRUE(code->writesInput(0));
  EXPECT_NE(code->describe().find(" vector "), std::string::npos);
}

TEST(Module, IndexedStoresFillALocal) {
  const auto code = compileText(R"(
func @count(%0: i64[], %1: i32[])
  %2: i32[3] = local
  %3: i32 = constant 0
  %4: i32 = constant 1
  parallel i0 < 3
    store %2[i0] = %3
  for i0 < 5
    %5: i64 = load %0[i0]
    %6: i32 = load %2[0] + %5*1
    %7: i32 = add %6, %4
    store %2[0] + %5*1 = %7
  parallel i0 < 3
    %8: i32 = load %2[i0]
    store %1[i0] = %8

func @main()
  %0: i64[5] = input 0
  %1: i32[3] = output 0
  call @count(%0, %1)
)");
  std::array<int64_t, 5> bins = {2, 0, 2, 2, 0};
  std::array<int32_t, 3> counts{};
  ASSERT_TRUE(code->run({{bins.data()}, {counts.data()}}));
  EXPECT_EQ(counts, (std::array{2, 0, 3}));
}

TEST(Module, MalformedTextsAreRefusedWithTheirCause) {
  const std::pair<const char *, const char *> cases[] = {
      {"  %v: f32 = load %q[0]", "line 2: expected a value that is defined above"},
      {"  %v: f32 = load %p[i0]", "line 2: expected the counter"},
      {"    check %c", "line 2: expected less indentation"},
      {"  if %c gives %r: bool\n  check %c", "line 3: expected 'yield'"},
      {"  leap", "line 2: expected an operation"},
      {"  jump 3", "a jump has its label"},
      {"  label 3\n  label 3", "a label is placed once"},
      {"  if %c\n    label 0", "in a function's body"},
      {"  %v: f32[] = address %c, %c", "an address is an i64"},
      {"  bind s0 = %c", "a symbol is an i64"},
      {"  %v: f64 = load %p[0]", "the dtype of its buffer"},
      {"  %v: f32 = neg %p", "an operand is a scalar"},
      {"  %v: bool = add %c, %c", "accepts its dtype"},
      {"  if %c\n    %v: bool = not %c\n  check %v", "within its block"},
      {"  parallel i0 < 4\n    exit 1 ()", "a parallel loop holds no"},
      {"  %v: f32[4] = input 0", "the entry, and only it"},
      {"  for i0 < 4 carry %a = %c\n    %v: f32 = load %p[0]\n    yield %v",
       "the dtype of its operands"},
      {"\nfunc @g(%x: f32[], %y: bool)\n  call @f(%x, %y)", "the entry, and only it"},
  };
  for (auto [body, cause] : cases) {
    try {
      parseModule(std::string("func @f(%p: f32[], %c: bool)\n") + body + "\nfunc @main()\n");
      ADD_FAILURE() << body;
    } catch (const std::invalid_argument &error) {
      EXPECT_TRUE(llvm::StringRef(error.what()).contains(cause)) << error.what();
    }
  }
}

/// Runs the first function, which takes i64s and exits with one value. Gives its exit and that.
std::pair<int64_t, int64_t> runAlone(llvm::StringRef text, std::vector<int64_t> arguments) {
  const std::string whole = text.ltrim().str() + "\nfunc @main()\n";
  const Module module = parseModule(whole);
  EXPECT_EQ(print(module), whole);
  std::array<int64_t, 2> record{};
  arguments.push_back(reinterpret_cast<int64_t>(record.data()));
  compile(module.functions[0])->function(arguments.data(), 0, 0, nullptr);
  return {record[0], record[1]};
}

TEST(Module, JumpsMultiplyUntilTheProductWouldWrap) {
  const char *text = R"(
func @factorial(%0: i64)
  %1: i64[1] = variable
  %2: i64[1] = variable
  %3: i64 = constant 1
  store %1[0] = %3
  store %2[0] = %0
  label 0
  %4: i64 = load %1[0]
  %5: i64 = load %2[0]
  %6: bool = le %5, %3
  jump 1 if %6 rarely
  %7: i64 = mul %4, %5 or jump 2
  %8: i64 = sub %5, %3
  store %1[0] = %7
  store %2[0] = %8
  jump 0
  label 1
  exit 1 (%4)
  label 2
  exit 2 (%5)
)";
  EXPECT_EQ(runAlone(text, {20}), std::pair(int64_t{1}, int64_t{2'432'902'008'176'640'000}));
  EXPECT_EQ(runAlone(text, {21}), std::pair(int64_t{2}, int64_t{3}));
}

TEST(Module, ABoundSymbolSizesALoopOverAnAddress) {
  const char *text = R"(
func @total(%0: i64, %1: i64, %2: i64)
  %3: i64 = constant 8
  %4: i64[] = address %0, %3
  bind s0 = %1
  parallel i0 < s0 vector 4x1
    %5: i64 = load %4[i0]
    %6: i64 = reduce_sum %5
  %7: i64 = invoke %2, %6
  exit 0 (%7)
)";
  std::array<int64_t, 8> numbers = {100, 1, 2, 3, 4, 5, 6, 100};
  auto *const negate = +[](int64_t value) { return -value; };
  const auto [exit, total] = runAlone(
      text, {reinterpret_cast<int64_t>(numbers.data()), 6, reinterpret_cast<int64_t>(negate)});
  EXPECT_EQ(total, -21);
}

TEST(Module, TheEntryGivesAllArgumentsAndCallsNothingThatExits) {
  const std::string entry = "\nfunc @main()\n  call @f()\n";
  EXPECT_NO_THROW(parseModule("func @f()" + entry));
  EXPECT_THROW(parseModule("func @f(%0: f64)" + entry), std::invalid_argument);
  EXPECT_THROW(parseModule("func @f()\n  exit 1 ()" + entry), std::invalid_argument);
}

TEST(Module, ACheckNeedsABlockForFailure) {
  const std::string text = R"(func @f(%0: bool[])
  %1: bool = load %0[0]
  check %1

func @main()
  %0: bool[1] = input 0
  call @f(%0)
)";
  EXPECT_THROW(parseModule(text), std::invalid_argument);
  const auto code = compileText(text + "  on failure\n");
  for (bool holds : {false, true}) EXPECT_EQ(code->run({{&holds}}), holds);
}

} // namespace
} // namespace sot::graph::test
