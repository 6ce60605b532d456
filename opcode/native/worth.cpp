#include "opcode/native/worth.h"

namespace sot {

namespace {

llvm::ArrayRef<Step> stepsOf(const Region &region, const Segment &segment) {
  return llvm::ArrayRef(segment.steps).slice(region.begin, region.end - region.begin);
}

bool computes(const Step &step) {
  bool makesTensor = false;
  step.result.forEachLeaf(
      [&](const Expectation &leaf) { makesTensor |= leaf.layout && !leaf.isView; });
  return step.kind == Step::Tensor && (makesTensor || step.writes);
}

int64_t elementsOf(const Layout &layout, const Segment &segment) {
  return graph::elementCount(layout.shape()).evaluate(segment.hints).value_or(0);
}

/// What calling the framework costs, however small the tensors are.
int64_t overheadOf(const Step &step) {
  constexpr int64_t onNumPyScalar = 8, onNumPyArray = 50, onTensor = 200;
  if (step.kind != Step::Tensor) return 0;
  if (step.framework->exchangeTable) return onTensor;
  const bool givesScalar = step.result.layout && isScalarType(step.result.layout->type);
  return givesScalar ? onNumPyScalar : onNumPyArray;
}

} // namespace

bool isBetterLeftToFramework(const Region &region, const Segment &segment) {
  constexpr int64_t manyElements = 1 << 16, workPerElement = 48;
  if (llvm::count_if(stepsOf(region, segment), computes) != 1) return false;
  int64_t elements = 0;
  for (const Region::Input &input : region.inputs) elements += elementsOf(input.layout, segment);
  for (const Region::Output &output : region.outputs)
    elements += elementsOf(output.layout, segment);
  // A few elements picked from a big table are little work, and a large product is much.
  const int64_t work = region.code->work(segment.hints);
  return work >= manyElements && work < workPerElement * elements;
}

int64_t savingsOf(const Plan &plan, const Segment &segment) {
  constexpr int64_t perRegion = 15, perStep = 10, workPerInstruction = 16;
  int64_t savings = -perStep * std::ssize(segment.steps);
  for (const Region &region : plan.regions) {
    savings += region.code->work(segment.hints) / workPerInstruction - perRegion;
    for (const Step &step : stepsOf(region, segment)) savings += perStep + overheadOf(step);
  }
  return savings;
}

} // namespace sot
