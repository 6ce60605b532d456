#include "graph/cpu/launches.h"

namespace sot::graph {

LaunchPlan planLaunches(const Module &module, unsigned vectorBytes, bool floatTraps) {
  return planLaunches(
      module,
      [&](Function &kernel) {
        vectorize(kernel, module.hints, vectorBytes, floatTraps);
        addPrefetches(kernel, module.hints);
        return bindSizes(kernel);
      },
      [&](const Call &call, std::vector<Function> &kernels) {
        return planLibraryLaunch(module, call, vectorBytes, kernels);
      });
}

} // namespace sot::graph
