#include "opcode/native/cost_model.h"

#include "opcode/native/data_flow.h"

namespace sot {

namespace {

int64_t elementsOf(const Layout &layout, const Segment &segment) {
  return graph::elementCount(layout.shape()).evaluate(segment.hints).value_or(0);
}

bool isNumber(const Operand &operand) {
  return operand.kind == Operand::Size ||
         (operand.kind == Operand::Constant &&
          (PyFloat_Check(operand.object) || PyLong_CheckExact(operand.object)));
}

std::optional<size_t> innermostAxis(const Layout &layout) {
  for (auto [axis, size, stride] : llvm::enumerate(layout.sizes, layout.strides))
    if (stride.value == 1 && size.value != 1) return axis;
  return std::nullopt;
}

/// Whether a step reads a tensor across the order in which it writes.
bool transposes(const Step &step, const Segment &segment) {
  const Layout *written = step.result.layout;
  for (const Operand &argument : step.arguments) {
    const Layout *read =
        argument.kind == Operand::Register ? segment.layouts[argument.index] : nullptr;
    if (!written) written = read;
    if (read && read->shape() == written->shape() && innermostAxis(*read) &&
        innermostAxis(*read) != innermostAxis(*written))
      return true;
  }
  return false;
}

/// What calling the framework costs, however small the tensors are.
int64_t overheadOf(const Step &step) {
  constexpr int64_t onNumPyScalar = 8, onNumPyArray = 50, onTensor = 200;
  if (step.kind != Step::Tensor) return 0;
  if (step.framework->exchangeTable) {
    // A Python number is first made into a tensor.
    const bool wraps = computes(step) && llvm::any_of(step.arguments, isNumber);
    return wraps ? 2 * onTensor : onTensor;
  }
  const bool givesScalar = step.result.layout && isScalarType(step.result.layout->type);
  return givesScalar ? onNumPyScalar : onNumPyArray;
}

} // namespace

bool isBetterLeftToFramework(const Region &region, const Segment &segment) {
  constexpr int64_t manyElements = 1 << 16, workPerElement = 48;
  if (llvm::count_if(stepsOf(region, segment), computes) != 1) return false;
  if (transposes(*llvm::find_if(stepsOf(region, segment), computes), segment)) return false;
  int64_t elements = 0;
  for (const Region::Input &input : region.inputs) elements += elementsOf(input.layout, segment);
  for (const Region::Output &output : region.outputs)
    elements += elementsOf(output.layout, segment);
  // A few elements picked from a big table are little work, and a large matmul is much.
  const int64_t work = region.code->work(segment.hints);
  return work >= manyElements && work < workPerElement * elements;
}

int64_t savingsOf(const Plan &plan, const Segment &segment) {
  constexpr int64_t perRegion = 15, perStep = 10, workPerInstruction = 16;
  // These go through a framework's Python interface.
  constexpr int64_t perQuery = 12, perInput = 15, perOutput = 80;
  auto asks = [](const Guard &guard) { return guard.read == Guard::Call; };
  int64_t savings =
      -perStep * std::ssize(segment.steps) - perQuery * llvm::count_if(segment.guards, asks);
  for (const Region &region : plan.regions) {
    if (region.framework->exchangeTable)
      savings -= perInput * std::ssize(region.inputs) + perOutput * std::ssize(region.outputs);
    savings += region.code->work(segment.hints) / workPerInstruction - perRegion;
    for (const Step &step : stepsOf(region, segment)) savings += perStep + overheadOf(step);
  }
  return savings;
}

} // namespace sot
