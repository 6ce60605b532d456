#include "tests/graph/wide.h"

#include "graph/cpu/jit.h"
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
  Processor target = hostProcessor();
  if (target.cpu != "x86-64") return;
  target.features = "+avx2,+fma,+bmi,+bmi2,+f16c,+avx512f,+avx512bw,+avx512dq,+avx512vl";
  target.vectorBytes = kWideBytes;
  target.hasFma = target.hasAvx512 = target.convertsHalves = true;

  if (!floatTraps) graph.kept.clear();
  optimize(graph);
  std::deque<Kernel> kernels;
  std::vector<const Kernel *> requests;
  for (const Nest &nest : fuse(graph, floatTraps).nests) {
    if (nest.statements.empty()) continue;
    Kernel &kernel = kernels.emplace_back(schedule(nest, graph));
    vectorize(kernel, graph, kWideBytes);
    addPrefetches(kernel, graph);
    bindParameters(kernel);
    requests.push_back(&kernel);
  }
  EXPECT_FALSE(generateObject(requests, target, floatTraps).empty());
}

} // namespace sot::graph::test
