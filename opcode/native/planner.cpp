#include "opcode/native/planner.h"

#include "opcode/cpython/fault.h"
#include "opcode/cpython/hook.h"
#include "opcode/native/cost_model.h"
#include "opcode/native/declining.h"
#include "opcode/native/differentiable.h"
#include "opcode/native/exactness.h"
#include "opcode/native/footprint.h"
#include "opcode/native/lowering.h"
#include "opcode/segment/transaction.h"

#include <llvm/ADT/ScopeExit.h>

#include <unordered_set>

namespace sot {

namespace {

/// Each takes milliseconds to compile, and some programs need several for every call.
constexpr size_t mostKernelsInSegment = 1024;

// A region is refused if it writes a tensor and is also given a view of it. So cuts are made where
// statements end, and each view stays with the steps that use it.

/// Whether the step after a write stores the written view back, as in `x[i] += y`.
bool isStoredBack(const Segment &segment, size_t write) {
  if (write + 1 >= segment.steps.size()) return false;
  const Step &step = segment.steps[write], &next = segment.steps[write + 1];
  return next.writes && anyRegister(next, [&](uint32_t index) {
           return llvm::is_contained(step.written, index) &&
                  !llvm::is_contained(next.written, index);
         });
}

bool writes(const Step &step) { return step.writes; }

/// The positions after `begin` and up to `end` at which a step of some kind is complete, with the
/// assignment that it may be part of.
std::vector<size_t> endsOf(bool (*isOfKind)(const Step &), const Segment &segment, size_t begin,
                           size_t end) {
  std::vector<size_t> ends;
  for (size_t position = begin; position < end; ++position)
    if (isOfKind(segment.steps[position]) &&
        (position + 1 == end || !isStoredBack(segment, position)))
      ends.push_back(position + 1);
  return ends;
}

/// Where a region from `begin` should end at the latest. One that would be full before `limit` ends
/// in its second half, where the fewest of its views are still to be used.
size_t latestEnd(const Segment &segment, size_t begin, size_t limit) {
  size_t full = begin;
  for (int64_t calls = 0; full < limit && calls < mostCallsInRegion; ++full) {
    if (segment.steps[full].kind == Step::Tensor && !segment.steps[full].lower) return limit;
    calls += segment.steps[full].lower != nullptr;
  }
  if (full == limit) return limit;

  // Backwards, a view is open from its last use to the step that makes it.
  llvm::BitVector isView(segment.layouts.size());
  for (const Step &step : llvm::ArrayRef(segment.steps).slice(begin, full - begin))
    forEachNewTensor(step, [&](const ValueCheck &leaf) { isView[leaf.target] = leaf.isView; });
  llvm::DenseSet<uint32_t> open;
  size_t best = full, fewest = SIZE_MAX;
  for (size_t position = std::min(limit, 2 * full - begin); position-- > (begin + full) / 2;) {
    const Step &step = segment.steps[position];
    forEachNewTensor(step, [&](const ValueCheck &leaf) { open.erase(leaf.target); });
    forEachRegister(step, [&](uint32_t index) {
      if (isView[index]) open.insert(index);
    });
    // After a write the fewest values are in flight.
    const size_t cost = 2 * open.size() + (segment.steps[position - 1].writes ? 0 : 1);
    if (position <= full && cost < fewest) std::tie(best, fewest) = std::pair(position, cost);
  }
  return best;
}

bool cutAfterLastWrite(Planning &planning, size_t begin, size_t end) {
  const std::vector<size_t> ends = endsOf(writes, planning.segment, begin, end);
  if (ends.empty() || ends.back() == end) return false;
  planning.cuts.set(ends.back());
  return true;
}

/// Cuts the steps so that no region holds many outputs beside the tensors that they replace.
bool cutForOutputs(Planning &planning, const Footprint &footprint, size_t begin, size_t end) {
  size_t cut = begin;
  for (size_t latest = 0; (latest = footprint.latestEnd(cut, end)) < end;) {
    while (latest > cut + 1 && !computes(planning.segment.steps[latest - 1])) --latest;
    planning.cuts.set(cut = latest);
  }
  return cut > begin;
}

/// Halves a region's large writes, or else its calls, down to one that the framework does.
void cutForArena(Planning &planning, const Footprint &footprint, const Region &region) {
  const bool isForWrites = footprint.writesMuch(region);
  const std::vector<size_t> ends =
      endsOf(isForWrites ? writes : computes, planning.segment, region.begin, region.end);
  const size_t middle = ends.at((ends.size() - 1) / 2);
  if (middle < region.end)
    planning.cuts.set(middle);
  else
    planning.barred[middle - 1] = isForWrites ? "a native write would need a copy of a large tensor"
                                              : "native code would need much more memory";
}

bool barUntouchedZeros(Planning &planning, const RegionBuilder &builder) {
  const llvm::SmallVector<size_t> makers = builder.untouchedZeros();
  for (const size_t step : makers)
    planning.barred[step] =
        "NumPy leaves the pages of a new array untouched until they are written";
  return !makers.empty();
}

/// The rest of a region may pay without the steps that the framework does faster.
bool barLaggards(Planning &planning, const Region &region) {
  for (const uint32_t step : region.leads.laggards)
    planning.barred[step] = "the framework's kernel is faster for these sizes and strides";
  return !region.leads.laggards.empty();
}

/// The data decides how long NumPy takes to search or to select by a mask, so only a race can tell
/// whether our library kernels pay. They thus share no region with steps that round differently.
bool cutForRaces(Planning &planning, const Region &region) {
  constexpr int64_t manyElements = 4096;
  if (region.isExact) return false;
  const Segment &segment = planning.segment;
  bool hasCut = false;
  for (const graph::LaunchSummary &launch : region.code->summaries()) {
    const llvm::StringRef name = launch.name;
    if (!name.contains("search_sorted") && !name.contains("nonzero")) continue;
    for (const size_t step : llvm::make_first_range(launch.origins))
      if (elementsTouchedBy(segment.steps[step], segment, segment.hints) >= manyElements)
        for (const size_t cut : {step, step + 1})
          if (cut > region.begin && cut < region.end) planning.cuts[cut] = hasCut = true;
  }
  return hasCut;
}

/// Adds the regions between two steps that record no gradient.
void planPlain(Planning &planning, const Footprint &footprint, size_t position, size_t limit,
               std::vector<Region> &regions, std::unordered_set<uint64_t> &kernels) {
  const Segment &segment = planning.segment;
  while (position < limit && kernels.size() < mostKernelsInSegment) {
    if (!segment.steps[position].lower || computesWithGradient(segment.steps[position])) {
      ++position;
      continue;
    }
    RegionBuilder builder(segment, position, nullptr, &planning);
    bool startsAgain = false; // With a new cut, or a step that is newly barred.
    const std::optional<std::string> against = reasonAgainst([&] {
      const size_t end =
          latestEnd(segment, position, std::min(limit, nextCommitPoint(segment, position)));
      while (builder.end() < end && builder.absorb() && !planning.cuts[builder.end()]) continue;
      std::optional<graph::Graph> graph = builder.close();
      if (!graph) return;
      startsAgain =
          (builder.stoppedAtCopy() && cutAfterLastWrite(planning, position, builder.end())) ||
          barUntouchedZeros(planning, builder) ||
          cutForOutputs(planning, footprint, position, builder.end());
      if (startsAgain) return;
      Region region = builder.compile(std::move(*graph));
      if (isBetterLeftToFramework(region, segment)) {
        startsAgain = barLaggards(planning, region);
        if (!startsAgain)
          planning.decline(position, region.end,
                           "the framework is as fast, with so little to fuse");
      } else if (footprint.holdsTooMuch(region)) {
        cutForArena(planning, footprint, region);
        startsAgain = true;
      } else if (cutForRaces(planning, region)) {
        startsAgain = true;
      } else {
        kernels.insert(region.code->kernelIds().begin(), region.code->kernelIds().end());
        regions.push_back(std::move(region));
      }
    });
    if (startsAgain) continue;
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
  const Footprint footprint(planning.segment);
  size_t position = 0;
  for (Region &region : planDifferentiable(planning)) {
    planPlain(planning, footprint, position, region.begin, regions, kernels);
    position = region.end;
    regions.push_back(std::move(region));
  }
  planPlain(planning, footprint, position, planning.segment.steps.size(), regions, kernels);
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
  const size_t count = segment.steps.size();
  Planning planning{segment, findExactSteps(segment), std::vector<std::string>(count),
                    std::vector<const char *>(count), llvm::BitVector(count + 1)};
  result->exactSteps = planning.exactSteps;
  if (segment.plan) {
    result->previous = segment.plan;
    result->generation = segment.plan->generation + 1;
    result->failingSteps = segment.plan->failingSteps;
  }
  for (const size_t step : result->failingSteps)
    planning.barred[step] = "its values kept failing a check of the native code";
  if (graph::canCompile()) {
    result->regions = planRegions(planning);
  } else {
    warnOnce("this system forbids executable memory, so only the frameworks' own kernels run");
    planning.decline(0, segment.steps.size(), "this system forbids executable memory");
  }
  for (auto [number, region] : llvm::enumerate(result->regions)) {
    region.number = number;
    region.atomic = isAtomic(region, segment);
  }
  result->declined = declinedSteps(planning, result->regions);
  estimateSavings(*result, segment);
  return result;
}

/// Those steps of the failed launch that are the most likely to have failed.
std::vector<size_t> stepsToBlame(const Segment &segment, const Region &region) {
  enum Suspicion : uint8_t { HasWarned, Requires, IsGuarded, Computes };
  std::array<std::vector<size_t>, Computes + 1> suspects;
  for (const auto &[origin, share] : region.code->summaries()[*region.failedLaunch].origins) {
    if (origin < region.begin || origin >= region.end) continue;
    const Step &step = segment.steps[origin];
    const Suspicion suspicion = step.issuesWarnings() && !step.irreversible         ? HasWarned
                                : llvm::is_contained(region.requiringSteps, origin) ? Requires
                                : llvm::is_contained(region.guardedSteps, origin)   ? IsGuarded
                                                                                    : Computes;
    if (computes(step)) suspects[suspicion].push_back(origin);
  }
  for (const std::vector<size_t> &steps : suspects)
    if (!steps.empty()) return steps;
  return {};
}

bool isSameCall(const Step &a, const Step &b) {
  return a.callable == b.callable && a.location.code == b.location.code &&
         a.location.line == b.location.line;
}

/// A condition of the region that `symbols` fail, if the guards' symbols are enough to decide it.
std::optional<SizeLimit> findSizeLimit(const Segment &segment, const Region &region,
                                       llvm::ArrayRef<int64_t> symbols) {
  llvm::BitVector known = segment.guardedSymbols;
  auto isKnown = [&](const graph::Dim &value) {
    bool all = true;
    value.forEachSymbol([&](unsigned symbol) { all &= symbol < known.size() && known[symbol]; });
    return all;
  };
  llvm::SmallVector<int64_t> values(symbols);
  SizeLimit limit;
  for (const Region &earlier : regionsOf(segment).take_front(region.number + 1))
    for (const Region::Preparation &binding : earlier.preparations) {
      if (binding.step || binding.mask || !isKnown(binding.value)) continue;
      known.set(binding.symbol);
      values[binding.symbol] = binding.value.evaluate(values).value_or(0);
      limit.derived.emplace_back(binding.symbol, binding.value);
    }
  for (const graph::Condition &condition : region.conditions)
    if (isKnown(condition.value) && !condition.holds(values) && condition.holds(segment.hints)) {
      limit.condition = condition;
      return limit;
    }
  return std::nullopt;
}

} // namespace

void noteFailure(Segment &segment, const Region &region) {
  // Each plan costs as much as the first, so the later ones take ever more failures. A region that
  // has mostly worked outlasts a bad spell.
  constexpr int mostGenerations = 6;
  Plan &plan = *segment.plan;
  const int64_t failures = region.runs - region.completions;
  const int64_t enough = (plan.generation == 0 || region.completions > 0 ? toleratedRefusals : 1)
                         << plan.generation;
  const bool isCurrent =
      region.number < plan.regions.size() && &plan.regions[region.number] == &region;
  if (!isCurrent || plan.outdated || plan.generation == mostGenerations || failures < enough)
    return;
  // Each failure costs all its calls, and the remedy only the few that are to blame.
  const std::vector<size_t> suspects = stepsToBlame(segment, region);
  const int64_t weight = std::max<int64_t>(2, region.loweredCalls / (4 * std::ssize(suspects) + 4));
  if (weight * failures < region.completions) return;
  const std::vector<size_t> earlier = plan.failingSteps;
  for (const size_t blamed : suspects) {
    // A line that fails for the second time is in a loop, and would go on doing so.
    auto isLike = [&](size_t other) {
      return isSameCall(segment.steps[other], segment.steps[blamed]);
    };
    const bool recurs = llvm::any_of(earlier, isLike);
    for (size_t step = 0; step < segment.steps.size(); ++step)
      if (step == blamed || (recurs && isLike(step))) plan.failingSteps.push_back(step);
    plan.outdated = true;
    segment.planned = false;
  }
}

void noteMisfit(Segment &segment, Region &region, llvm::ArrayRef<int64_t> symbols) {
  constexpr int64_t toleratedMisfits = 1, leastShare = 8;
  constexpr size_t mostLimits = 4;
  if (region.savings <= 0 || leastShare * region.savings < segment.plan->savings ||
      segment.sizeLimits.size() == mostLimits || region.refusals > toleratedRefusals)
    return;
  std::optional<SizeLimit> limit = findSizeLimit(segment, region, symbols);
  if (!limit || ++region.misfits <= toleratedMisfits) return;
  segment.sizeLimits.push_back(std::move(*limit));
  region.misfits = region.refusals = 0;
}

void planNothing(Segment &segment, const std::string &reason) {
  auto empty = std::make_shared<Plan>();
  empty->previous = segment.plan;
  for (auto [position, step] : llvm::enumerate(segment.steps))
    if (step.kind == Step::Tensor) empty->declined.push_back({position, reason});
  segment.plan = std::move(empty);
  segment.planned = true;
}

void plan(Segment &segment) {
  // Lowerings are Python, so other threads may replay the segment meanwhile, as it was.
  segment.planned = true;
  auto retryIfInterrupted =
      llvm::make_scope_exit([&] { segment.planned = segment.plan && !segment.plan->outdated; });
  Unobserved unobserved;
  try {
    segment.plan = makePlan(segment);
  } catch (const std::bad_alloc &) {
    // The steps may well fit, and the next attempt may find more room.
    segment.plansFrom = 2 * segment.runs + 1;
  }
}

} // namespace sot
