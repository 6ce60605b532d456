// Each case in passes/*.txt has a title, a list of passes, and a graph before and after them. A
// case without a second graph must stay unchanged.

#include "graph/passes/passes.h"

#include <gtest/gtest.h>
#include <llvm/ADT/StringExtras.h>

#include <filesystem>
#include <fstream>
#include <sstream>

namespace sot::graph {
namespace {

void runCase(llvm::StringRef text) {
  const auto [title, rest] = text.split("\npasses: ");
  const auto [names, graphs] = rest.split('\n');
  const auto [before, after] = graphs.split("\n---\n");
  SCOPED_TRACE(title.str());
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

TEST(Passes, GiveTheExpectedGraphs) {
  int cases = 0;
  for (const auto &file : std::filesystem::directory_iterator(SOT_TEST_DIR "/passes")) {
    std::stringstream stream;
    stream << std::ifstream(file.path()).rdbuf();
    const std::string content = stream.str();
    for (llvm::StringRef text : llvm::split(content, "=== ")) {
      if (text.empty()) continue;
      runCase(text);
      ++cases;
    }
  }
  EXPECT_GT(cases, 0);
}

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
} // namespace sot::graph
