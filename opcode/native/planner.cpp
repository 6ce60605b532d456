#include "opcode/native/planner.h"

#include "opcode/cpython/fault.h"
#include "opcode/cpython/hook.h"
#include "opcode/native/cost_model.h"
#include "opcode/native/declining.h"
#include "opcode/native/differentiable.h"
#include "opcode/native/exactness.h"
#include "opcode/native/lowering.h"
#include "opcode/segment/transaction.h"

#include <llvm/ADT/ScopeExit.h>

#include <unordered_set>

namespace sot {

namespace {

/// Each takes milliseconds to compile, and some programs need several for every call.
constexpr size_t mostKernelsInSegment = 1024;

/// Adds the regions between two steps that record no gradient.
void planPlain(Planning &planning, size_t position, size_t limit, std::vector<Region> &regions,
               std::unordered_set<uint64_t> &kernels) {
  const Segment &segment = planning.segment;
  while (position < limit && kernels.size() < mostKernelsInSegment) {
    if (!segment.steps[position].lower || computesWithGradient(segment.steps[position])) {
      ++position;
      continue;
    }
    RegionBuilder builder(segment, position, nullptr, &planning.exactSteps);
    const std::optional<std::string> against = reasonAgainst([&] {
      const size_t end = std::min(limit, nextCommitPoint(segment, position));
      while (builder.end() < end && builder.absorb()) continue;
      std::optional<graph::Graph> graph = builder.close();
      if (!graph) return;
      Region region = builder.compile(std::move(*graph));
      kernels.insert(region.code->kernelIds().begin(), region.code->kernelIds().end());
      if (isBetterLeftToFramework(region, segment))
        planning.decline(position, region.end, "the framework is as fast for one long operation");
      else
        regions.push_back(std::move(region));
    });
    if (against) planning.decline(position, builder.end(), *against);
    // A step that ends a region gets another try, at the start of the next.
    if (builder.end() == position) planning.reasons[position] = builder.refusal();
    position = std::max(builder.end(), position + 1);
  }
  planning.decline(position, limit, "its segment has too many kernels");
}

std::vector<Region> planRegions(Planning &planning) {
  std::vector<Region> regions;
  std::unordered_set<uint64_t> kernels;
  size_t position = 0;
  for (Region &region : planDifferentiable(planning)) {
    planPlain(planning, position, region.begin, regions, kernels);
    position = region.end;
    regions.push_back(std::move(region));
  }
  planPlain(planning, position, planning.segment.steps.size(), regions, kernels);
  return regions;
}

std::vector<Declined> declinedSteps(const Planning &planning, llvm::ArrayRef<Region> regions) {
  std::vector<Declined> declined;
  for (auto [position, step, reason] : llvm::enumerate(planning.segment.steps, planning.reasons)) {
    if (!regions.empty() && position == regions.front().end) regions = regions.drop_front();
    if (step.kind != Step::Tensor || (!regions.empty() && position >= regions.front().begin))
      continue;
    declined.push_back({position, !step.lower ? "no native version for this call, dtype or device"
                                  : reason.empty() ? "it computes nothing, and is in no region"
                                                   : reason});
  }
  return declined;
}

std::unique_ptr<Plan> makePlan(const Segment &segment) {
  auto result = std::make_unique<Plan>();
  Planning planning{segment, findExactSteps(segment),
                    std::vector<std::string>(segment.steps.size())};
  if (graph::canCompile()) {
    result->regions = planRegions(planning);
  } else {
    warnOnce("this system forbids executable memory, so only the frameworks' own kernels run");
    planning.decline(0, segment.steps.size(), "this system forbids executable memory");
  }
  for (Region &region : result->regions) region.atomic = isAtomic(region, segment);
  result->declined = declinedSteps(planning, result->regions);
  result->savings = savingsOf(*result, segment);
  return result;
}

} // namespace

void plan(Segment &segment) {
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
  }
}

} // namespace sot
