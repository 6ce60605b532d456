#include "opcode/native/planner.h"

#include "opcode/cpython/fault.h"
#include "opcode/cpython/hook.h"
#include "opcode/cpython/native_thread.h"
#include "opcode/native/cost_model.h"
#include "opcode/native/data_flow.h"
#include "opcode/native/differentiable.h"
#include "opcode/native/lowering.h"
#include "opcode/native/thread_rules.h"
#include "opcode/report/log.h"
#include "opcode/report/reporter.h"
#include "opcode/segment/transaction.h"

#include <llvm/ADT/ScopeExit.h>

#include <unordered_set>

namespace sot {

namespace {

/// Each takes milliseconds to compile, and some programs need several for every call.
constexpr size_t mostKernelsInSegment = 1024;

/// Adds the regions between two steps that record no gradient.
void planPlain(const Segment &segment, size_t position, size_t limit, std::vector<Region> &regions,
               std::unordered_set<uint64_t> &kernels) {
  while (position < limit && kernels.size() < mostKernelsInSegment) {
    if (!segment.steps[position].lower || computesWithGradient(segment.steps[position])) {
      ++position;
      continue;
    }
    RegionBuilder builder(segment, position);
    try {
      const size_t end = std::min(limit, nextCommitPoint(segment, position));
      while (builder.end() < end && builder.absorb()) continue;
      if (std::optional<graph::Graph> graph = builder.close()) {
        Region region = builder.compile(std::move(*graph));
        kernels.insert(region.code->kernelIds().begin(), region.code->kernelIds().end());
        if (!isBetterLeftToFramework(region, segment)) regions.push_back(std::move(region));
      }
    } catch (const std::length_error &) { // NOLINT(bugprone-empty-catch): the steps stay.
    } catch (const std::bad_alloc &) {
      throw;
    } catch (const std::exception &fault) {
      reportFault(fault.what());
    }
    position = std::max(builder.end(), position + 1);
  }
}

std::vector<Region> planRegions(const Segment &segment) {
  std::vector<Region> regions;
  std::unordered_set<uint64_t> kernels;
  size_t position = 0;
  for (Region &region : planDifferentiable(segment)) {
    planPlain(segment, position, region.begin, regions, kernels);
    position = region.end;
    regions.push_back(std::move(region));
  }
  planPlain(segment, position, segment.steps.size(), regions, kernels);
  for (const Region &region : regions) loadThreadRules(*region.framework);
  return regions;
}

std::unique_ptr<Plan> makePlan(const Segment &segment) {
  auto result = std::make_unique<Plan>();
  if (graph::canCompile())
    result->regions = planRegions(segment);
  else
    warnOnce("this system forbids executable memory, so only the frameworks' own kernels run");
  result->savings = savingsOf(*result, segment);
  return result;
}

} // namespace

void plan(Segment &segment) {
  if (segment.tensorCalls < settings.minGraphSize ||
      NativeThread::enter().stackRoom() == StackRoom::None)
    return;
  const Interlude compiling(Part::Compilation);
  // Lowerings are Python, so other threads may replay the segment meanwhile, without regions.
  segment.planned = true;
  auto retryIfInterrupted =
      llvm::make_scope_exit([&] { segment.planned = segment.plan != nullptr; });
  Unobserved unobserved;
  try {
    segment.plan = makePlan(segment);
  } catch (const std::bad_alloc &) {
    // The steps may well fit, and the next attempt may find more room.
    segment.plansFrom = 2 * segment.runs + 1;
    return;
  }
  if (logs(LogLevel::Programs)) logCompiled(segment);
}

} // namespace sot
