#include "tests/graph/wide.h"

#include "graph/cpu/jit.h"
#include "graph/cpu/launches.h"
#include "graph/cpu/processor.h"
#include "graph/fusion/fuse.h"
#include "graph/passes/passes.h"

#include <gtest/gtest.h>

namespace sot::graph::test {

bool imitatesAvx512() {
  const char *setting = std::getenv("SOT_MAX_ISA");
  return setting && llvm::StringRef(setting) == "avx512" && !hostProcessor().hasAvx512;
}

void compileForAvx512(Graph graph, bool floatTraps) {
  const Processor target = processorWith(Isa::Avx512);
  if (target.cpu != "x86-64") return;
  if (!floatTraps) graph.kept.clear();
  optimize(graph);
  const LaunchPlan plan =
      planLaunches(emitModule(graph, fuse(graph, floatTraps)), kWideBytes, floatTraps);
  std::vector<const Function *> requests;
  requests.reserve(plan.kernels.size());
  for (const Function &kernel : plan.kernels) requests.push_back(&kernel);
  EXPECT_FALSE(generateObject(requests, target, floatTraps).empty());
}

} // namespace sot::graph::test
