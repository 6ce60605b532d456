// Turns the entry of a Module into launches of kernels on the host.
#pragma once

#include "graph/codegen/launch_plan.h"
#include "graph/cpu/schedule.h"

namespace sot::graph {

LaunchPlan planLaunches(const Module &module, unsigned vectorBytes, bool floatTraps);

/// The arguments that runtime/library/kernels.h reads. An epilogue is added to `kernels`.
PlannedLaunch planLibraryLaunch(const Module &module, const Call &call, unsigned vectorBytes,
                                std::vector<Function> &kernels);

} // namespace sot::graph
