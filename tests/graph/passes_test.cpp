// Each case in passes/*.txt has a title, a list of passes, and a graph before and after them. A
// case without a second graph must stay unchanged.

#include "graph/passes/passes.h"
#include "tests/graph/cases.h"
#include "tests/graph/text/parse.h"

namespace sot::graph::test {
namespace {

void runCase(llvm::StringRef text) {
  ASSERT_TRUE(text.consume_front("passes: "));
  const auto [names, graphs] = text.split('\n');
  const auto [before, after] = graphs.split("\n---\n");
  Graph graph = parse(before);
  for (llvm::StringRef name : llvm::split(names, ' ')) {
    const Pass *pass =
        llvm::find_if(pipeline(), [&](const Pass &other) { return other.name == name; });
    ASSERT_NE(pass, pipeline().end()) << name.str();
    pass->run(graph);
    verify(graph);
  }
  EXPECT_EQ(print(graph), print(parse(after.empty() ? before : after)));
}

TEST(Passes, GiveTheExpectedGraphs) { test::forEachCase("passes", runCase); }

TEST(Text, ErrorsNameTheLine) {
  for (const char *line : {"%y: f32[3] = neg %z", "%y: f32[4] = neg %x", "%y: f16[3] = neg %x",
                           "%x: f32[3] = neg %x", "%y: f32[3] = negate %x",
                           "%y: f32[3] = slice %x {0}", "%y: u8[] = constant 256", "output %x"}) {
    try {
      parse(std::string("%x: f32[3] = input {0} [1]\n") + line);
      ADD_FAILURE() << line;
    } catch (const std::invalid_argument &error) {
      EXPECT_TRUE(llvm::StringRef(error.what()).starts_with("line 2: ")) << error.what();
    }
  }
}

} // namespace
} // namespace sot::graph::test
