#include "opcode/native/data_flow.h"
#include "opcode/native/declining.h"
#include "opcode/native/lowering.h"
#include "opcode/native/strides.h"

namespace sot {

bool RegionBuilder::needsExactBits() const {
  return (planning ? planning->exactSteps : segment.plan->exactSteps).test(region.end);
}

void RegionBuilder::roundsAsFramework(bool keepsNan) {
  isVouchedFor = true;
  if (keepsNan) stepsKeepingNan.push_back(region.end);
}

const RegionBuilder::Known *RegionBuilder::findArgument(graph::Tensor tensor) const {
  const Known *found = nullptr;
  forEachRegister(segment.steps[region.end], [&](uint32_t index) {
    const Known *entry = find({Operand::Register, index});
    if (entry && llvm::is_contained(entry->parts, tensor) && segment.layouts[index]) found = entry;
  });
  return found;
}

bool RegionBuilder::isRowMajor(graph::Tensor tensor) const {
  const Known *argument = findArgument(tensor);
  if (!argument) return false;
  const Layout &layout = *segment.layouts[argument->operand.index];
  graph::Dim dense = 1;
  for (size_t axis = layout.sizes.size(); axis-- > 0; dense *= layout.sizes[axis].value)
    if (layout.sizes[axis].value != 1 && layout.strides[axis].value != dense) return false;
  return true;
}

std::optional<graph::Dim> RegionBuilder::knownCount(graph::Tensor mask) const {
  const Known *argument = findArgument(mask);
  if (!argument || builder.wasWritten(mask)) return std::nullopt;
  for (const Region::Preparation &preparation : region.preparations)
    if (preparation.mask && preparation.mask->operand == argument->operand)
      return preparation.mask->count.value;
  return std::nullopt;
}

graph::Dim RegionBuilder::countSelected(graph::Tensor mask, size_t axis) {
  if (const std::optional<graph::Dim> count = knownCount(mask)) return *count;
  const Known *argument = findArgument(mask);
  need(argument && !argument->maker && !builder.wasWritten(mask),
       "a mask that is not known when its region starts");
  need(isDense(*segment.layouts[argument->operand.index], builder.assumptions()),
       "a mask with gaps");
  const Layout *result = segment.steps[region.end].result.layout;
  need(result && axis < result->sizes.size(), "its native result would have another shape");
  region.preparations.push_back({.mask = Region::Mask{argument->operand, result->sizes[axis]}});
  return result->sizes[axis].value;
}

} // namespace sot
