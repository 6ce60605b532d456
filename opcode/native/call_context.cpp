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

bool RegionBuilder::shareBase(graph::Tensor first, graph::Tensor second) const {
  const Known *a = findArgument(first), *b = findArgument(second);
  return a && b &&
         baseOf(segment, a->operand.index, region.end) ==
             baseOf(segment, b->operand.index, region.end);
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

graph::Tensor RegionBuilder::draw(PyObject *source, const graph::Shape &shape,
                                  std::optional<graph::Tensor> like) {
  // Other regions may be long enough for their masks to add up.
  need(autograd, "a random draw, among calls that record no gradient");
  need(!settings.verifiesRegions, "a random draw cannot be verified");
  Layout layout = segment.steps[region.end].result.layout->bound();
  if (like) {
    const Known *argument = findArgument(*like);
    need(argument && isDense(*segment.layouts[argument->operand.index], builder.assumptions()),
         "a random draw for a tensor with gaps");
    layout.strides = segment.layouts[argument->operand.index]->bound().strides;
  }
  layout.sizes.clear();
  for (const graph::Dim &size : shape) layout.sizes.push_back({size});
  if (!like) {
    layout.strides.resize(shape.size());
    layout = withRowMajorStrides(std::move(layout));
  }
  layout.nesting.reset();
  layout.signature = layout.signature.ofBools();
  const auto position = static_cast<uint32_t>(region.inputs.size());
  region.draws.push_back({region.end, share(source), {position, layout, makerOf(layout)}});
  region.inputs.push_back({.operand = {.index = UINT32_MAX}, .layout = layout, .isDrawn = true});
  return builder.input(graph::DType::Bool, shape, layout.strideShape());
}

} // namespace sot
