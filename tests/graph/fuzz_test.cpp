// The seeds of `tools/dev libfuzzer`, and the smallest inputs that broke its targets.

#include "tests/graph/fuzz/targets.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <sstream>

namespace sot::graph::test {
namespace {

TEST(FuzzText, AcceptsItsSeeds) {
  int seeds = 0;
  for (const auto &file : std::filesystem::directory_iterator(SOT_TEST_DIR "/fuzz/seeds")) {
    EXPECT_TRUE(fuzzText((std::ostringstream() << std::ifstream(file.path()).rdbuf()).str()))
        << file.path();
    ++seeds;
  }
  EXPECT_GT(seeds, 0);
}

TEST(FuzzText, ReadsBackTheLeastInteger) {
  EXPECT_TRUE(fuzzText("%a: i64[] = size [-9223372036854775807 - 1]"));
  EXPECT_TRUE(fuzzText("%a: i64[] = size [s0*s0 - 9223372036854775807*s0 - s0]"));
}

TEST(FuzzText, RefusesWhatOverflows) {
  EXPECT_FALSE(fuzzText("%a: i64[] = size [s4294967296]"));
  EXPECT_FALSE(fuzzText("%x: f32[1, 1, 1, 1] = input {0} [1, 1, 1, 1]\n"
                        "%p: f32[1, 1, 1, 1] = max_pool %x {taps=[1, 1], strides=[1, 1], "
                        "dilations=[1, 1], padding=[9223372036854775807, 0], positions=[1, 1]}"));
  EXPECT_FALSE(fuzzText("%x: f32[3] = input {0} [9223372036854775807]\n"
                        "%s: f32[1] = slice %x {0} [2, 1]\n"
                        "store %s, %s"));
}

TEST(FuzzText, RefusesNestingThatWouldExhaustTheStack) {
  for (const char *opening : {"-", "div("}) {
    std::string text = "%a: i64[] = size [";
    for (int depth = 0; depth < 200'000; ++depth) text += opening;
    EXPECT_FALSE(fuzzText(text));
  }
}

TEST(FuzzCacheEntry, SurvivesOnlyAnEmptySplice) {
  // The position of the splice, the bytes that it removes, the value's length, and what follows.
  auto splice = [](char position, char removed, const std::string &inserted) {
    return fuzzCacheEntry(std::string{position, removed, 5} + "value" + inserted);
  };
  EXPECT_TRUE(splice(0, 0, ""));
  EXPECT_FALSE(splice(0, 127, ""));
  EXPECT_FALSE(splice(40, 1, ""));
  EXPECT_FALSE(splice(127, 0, "more"));
}

} // namespace
} // namespace sot::graph::test
