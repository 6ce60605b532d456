// Each case in fusion/*.txt has a title, a graph, and the Module that fusion makes of it. If a
// third text follows, it has the kernels that the CPU back end makes of that, for 32-byte vectors.

#include "graph/cpu/launches.h"
#include "graph/fusion/fuse.h"
#include "graph/passes/passes.h"
#include "tests/graph/cases.h"
#include "tests/graph/text/parse.h"

namespace sot::graph::test {
namespace {

TEST(FusionText, GivesTheExpectedModules) {
  forEachCase("fusion", [](llvm::StringRef text) {
    const auto [before, rest] = text.split("---\n");
    const auto [after, scheduled] = rest.split("---\n");
    Graph graph = parse(before);
    optimize(graph);
    const Module module = emitModule(graph, fuse(graph, false));
    EXPECT_EQ(print(module), after.rtrim().str() + "\n");
    EXPECT_EQ(print(parseModule(after)), print(module));
    if (scheduled.empty()) return;
    std::string kernels;
    for (const Function &kernel : planLaunches(module, 32, false).kernels)
      kernels += "func @" + kernel.name + printBody(kernel);
    EXPECT_EQ(kernels, scheduled.rtrim().str() + "\n");
    EXPECT_TRUE(llvm::StringRef(print(parseModule(kernels + "func @main()")))
                    .contains(kernels.substr(0, kernels.find("\nfunc"))));
  });
}

} // namespace
} // namespace sot::graph::test
