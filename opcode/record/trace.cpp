#include "opcode/record/trace.h"

#include <malloc.h>

namespace sot {

Operand Trace::group(Operand::Kind kind, Operands items, PyObject *type) {
  return {.kind = kind, .object = pool().keep(type), .items = pool().store(std::move(items))};
}

ValueCheck Trace::expect(ValueCheck::Kind kind, PyObject *object, const Operand &target) {
  const int index = target.kind == Operand::Register ? static_cast<int>(target.index) : -1;
  return {.kind = kind, .target = index, .operand = constant(object)};
}

Guard Trace::call(PyObject *callable, Operands arguments, PyObject *names, ValueCheck expected) {
  return {.read = Guard::Call,
          .holder = group(Operand::Tuple, std::move(arguments)),
          .key = callable,
          .argument = names ? pool().store(constant(names)) : nullptr,
          .expected = expected};
}

SharedOperands Trace::intern(Operands operands) {
  uint64_t hash = 0;
  for (const Operand &operand : operands)
    hash = (hash + operand.index + reinterpret_cast<uintptr_t>(operand.object) + 1) * 1'000'003;
  SharedOperands &known = interned[hash >> 1];
  if (known != SharedOperands(operands)) known = *pool().store(std::move(operands));
  return known;
}

Operand Trace::newRegister(Phase phase) {
  registerPhases.push_back(phase);
  segment->layouts.push_back(nullptr);
  return {Operand::Register, static_cast<uint32_t>(registerPhases.size() - 1)};
}

graph::Dim Trace::newSymbol(int64_t hint, Phase phase) {
  symbolPhases.push_back(phase);
  return assumptions.addSymbol(hint);
}

Phase Trace::phaseOf(const graph::Dim &value) const {
  Phase phase = Phase::Guards;
  value.forEachSymbol([&](unsigned symbol) { phase = std::max(phase, symbolPhases[symbol]); });
  return phase;
}

Phase Trace::phaseOf(const Operand &operand) const {
  Phase phase = Phase::Guards;
  operand.walk([&](const Operand &part) {
    if (part.kind == Operand::Register) phase = std::max(phase, registerPhases[part.index]);
    if (part.kind == Operand::Size) phase = std::max(phase, phaseOf(*part.size));
  });
  return phase;
}

bool Trace::checked(bool answer) {
  const size_t from = std::exchange(checkedConditions, assumptions.conditions().size());
  for (const graph::Condition &condition : assumptions.conditions().drop_front(from)) {
    const graph::Condition *stored = pool().store(condition);
    if (phaseOf(condition.value) == Phase::Guards)
      addGuard({.read = Guard::Condition, .condition = stored});
    else
      addStep({.kind = Step::Check, .condition = stored});
  }
  return answer;
}

void Trace::addStep(Step step) {
  if (needsExit())
    abortReason = {Category::EscapingObject, "a step follows a write where no exit can be made"};
  step.exitBefore = static_cast<int>(segment->exits.size()) - 1;
  if (step.irreversible) {
    step.exitAfter = step.exitBefore + 1;
    latestIrreversible = static_cast<int64_t>(stepCount());
  }
  tensorCalls += step.kind == Step::Tensor;
  segment->steps.push_back(std::move(step));
  trimHeap();
}

/// What a recording keeps comes to lie between the large tensors that die, so malloc cannot join
/// their holes, and none is large enough for an aligned tensor of the same size.
void Trace::trimHeap() {
  constexpr intptr_t mostGrowth = 32 << 20;
  if (endOfHeap() - heapEnd < mostGrowth) return;
  malloc_trim(0);
  heapEnd = endOfHeap();
}

Operand Trace::targetOf(size_t guard) {
  int &target = segment->guards[guard].expected.target;
  if (target < 0) target = static_cast<int>(newRegister(Phase::Guards).index);
  return {Operand::Register, static_cast<uint32_t>(target)};
}

const Step *Trace::latestCall() const {
  for (const Step &step : llvm::reverse(segment->steps))
    if (step.location.code) return &step;
  return nullptr;
}

int Trace::addExit(Exit exit) {
  exit.forEachOperand([&](const Operand &) { ++exitOperands; });
  segment->exits.push_back(std::move(exit));
  stepsAtExit = static_cast<int64_t>(stepCount());
  return static_cast<int>(segment->exits.size()) - 1;
}

std::unique_ptr<Segment> Trace::finish() {
  segment->hints = assumptions.hints();
  for (const Phase phase : symbolPhases) segment->guardedSymbols.push_back(phase == Phase::Guards);
  segment->tensorCalls = tensorCalls;
  computeLifetimes(*segment);

  // What is read only before the first step matters only to the stores that follow from it.
  std::vector<Reread> &reads = segment->rereads;
  if (firstStoringExit(*segment, restart, static_cast<int>(segment->exits.size()) - 1) == noExit)
    std::erase_if(reads, [](const Reread &read) { return read.last == 0; });
  std::ranges::sort(reads, {}, &Reread::first);
  for (auto [index, read] : llvm::enumerate(reads))
    if (read.until != noExit && read.last > 0) segment->overwritten.push_back(index);
  std::ranges::sort(segment->overwritten, {}, [&](uint32_t index) { return reads[index].last; });
  return std::move(segment);
}

} // namespace sot
