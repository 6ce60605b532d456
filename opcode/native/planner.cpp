#include "opcode/native/planner.h"

#include "opcode/cpython/hook.h"
#include "opcode/fault.h"
#include "opcode/native/lowering.h"

namespace sot {

void plan(Segment &segment) {
  // Lowerings are Python, so other threads may replay the segment meanwhile, without regions.
  segment.planned = true;
  Unobserved unobserved;
  auto result = std::make_unique<Plan>();
  for (size_t position = 0; position < segment.steps.size();) {
    if (!segment.steps[position].lower) {
      ++position;
      continue;
    }
    RegionBuilder builder(segment, position);
    try {
      while (builder.end() < segment.steps.size() && builder.absorb()) continue;
      if (std::optional<Region> region = builder.finish())
        result->regions.push_back(std::move(*region));
    } catch (const std::exception &fault) {
      reportFault(fault.what());
    }
    position = std::max(builder.end(), position + 1);
  }
  segment.plan = std::move(result);
}

} // namespace sot
