#include "opcode/native/data_flow.h"

#include <llvm/ADT/IntEqClasses.h>
#include <llvm/Support/MathExtras.h>

namespace sot {

bool computes(const Step &step) {
  bool makesTensor = false;
  step.result.forEachLeaf(
      [&](const ValueCheck &leaf) { makesTensor |= leaf.layout && !leaf.isView; });
  return step.kind == Step::Tensor && (makesTensor || step.writes);
}

bool givesGradient(const Step &step) {
  bool gives = step.writesHistory;
  forEachNewTensor(step,
                   [&](const ValueCheck &leaf) { gives |= leaf.layout->signature.needsGradient; });
  return gives;
}

bool computesWithGradient(const Step &step) {
  bool gives = step.writesHistory;
  forEachNewTensor(step, [&](const ValueCheck &leaf) {
    gives |= leaf.layout->signature.needsGradient && !leaf.isView;
  });
  return gives;
}

void forEachRegister(const Step &step, llvm::function_ref<void(uint32_t)> visit) {
  for (const Operand &argument : step.arguments)
    argument.walk([&](const Operand &part) {
      if (part.kind == Operand::Register) visit(part.index);
    });
}

bool anyRegister(const Step &step, llvm::function_ref<bool(uint32_t)> test) {
  bool found = false;
  forEachRegister(step, [&](uint32_t index) { found |= test(index); });
  return found;
}

void forEachNewTensor(const Step &step, llvm::function_ref<void(const ValueCheck &)> visit) {
  step.result.forEachLeaf([&](const ValueCheck &leaf) {
    if (leaf.layout && leaf.target >= 0) visit(leaf);
  });
}

uint32_t baseOf(const Segment &segment, uint32_t index, size_t end) {
  for (const Step &step : llvm::reverse(llvm::ArrayRef(segment.steps).take_front(end))) {
    std::optional<bool> isView;
    forEachNewTensor(step, [&](const ValueCheck &leaf) {
      if (std::cmp_equal(leaf.target, index)) isView = leaf.isView;
    });
    if (!isView) continue;
    if (!*isView) break;
    std::optional<uint32_t> viewed;
    forEachRegister(step, [&](uint32_t argument) {
      if (!viewed && segment.layouts[argument]) viewed = argument;
    });
    index = viewed.value_or(index);
  }
  return index;
}

DataFlow::DataFlow(const Segment &segment)
    : segment(segment), escapes(segment.layouts.size()), exposed(segment.layouts.size(), true) {
  for (const Exit &exit : segment.exits)
    exit.forEachOperand([&](const Operand &operand) {
      if (operand.kind == Operand::Register) escapes.set(operand.index);
    });

  llvm::IntEqClasses memories(segment.layouts.size());
  for (const Step &step : segment.steps) {
    if (step.writes) forEachRegister(step, [&](uint32_t index) { exposed.set(index); });
    forEachNewTensor(step, [&](const ValueCheck &leaf) {
      exposed[leaf.target] = escapes.test(leaf.target);
      if (leaf.isView)
        forEachRegister(step, [&](uint32_t index) { memories.join(index, leaf.target); });
    });
  }
  memories.compress();
  llvm::BitVector reachable(memories.getNumClasses());
  for (unsigned index : exposed.set_bits()) reachable.set(memories[index]);
  for (unsigned index = 0; index < exposed.size(); ++index)
    exposed[index] = reachable.test(memories[index]);
}

bool DataFlow::canShareNode(llvm::ArrayRef<uint32_t> outputs, size_t end) const {
  if (outputs.size() == 1) return true;
  if (outputs.size() > 32 || llvm::any_of(outputs, [&](uint32_t index) { return exposed[index]; }))
    return false;
  // By register, the set of outputs that its gradient reaches.
  std::vector<uint32_t> reached(segment.layouts.size());
  for (auto [bit, index] : llvm::enumerate(outputs)) reached[index] = 1U << bit;
  const auto all = llvm::maskTrailingOnes<uint32_t>(outputs.size());
  bool shares = true;
  for (const Step &step : llvm::drop_begin(segment.steps, end)) {
    uint32_t sources = 0;
    std::optional<uint32_t> ofFirst;
    forEachRegister(step, [&](uint32_t index) {
      sources |= reached[index];
      ofFirst = ofFirst.value_or(sources);
    });
    // A write passes its history on to every alias, which this does not follow.
    if (sources != 0 && step.writes) return false;
    forEachNewTensor(step, [&](const ValueCheck &leaf) {
      if (!leaf.layout->signature.needsGradient) return;
      reached[leaf.target] = sources;
      // A view or an unknown call may take only the sizes of a later argument, as `expand_as` does.
      shares &= (step.lower && !leaf.isView) || sources == ofFirst.value_or(0);
      shares &= !escapes[leaf.target] || sources == 0 || sources == all;
    });
    if (!shares) return false;
  }
  return true;
}

} // namespace sot
