#include "opcode/segment/segment.h"

#include "opcode/export/handover.h"
#include "opcode/native/region.h"

#include <fmt/format.h>

namespace sot {

static uint64_t latestSerial = 0;

Segment::Segment() : serial(++latestSerial) {}
Segment::~Segment() = default;

void computeLifetimes(Segment &segment) {
  const size_t end = segment.steps.size();
  segment.lastUse.assign(segment.layouts.size(), 0);
  auto useAt = [&](size_t position) {
    return [&segment, position](const Operand &operand) {
      if (operand.kind == Operand::Register)
        segment.lastUse[operand.index] = std::max(segment.lastUse[operand.index], position);
    };
  };

  std::vector<std::optional<size_t>> lastTaker(segment.exits.size());
  std::vector<bool> inProgram(segment.layouts.size());
  for (auto [position, step] : llvm::enumerate(segment.steps)) {
    auto use = [&, note = useAt(position)](const Operand &operand) {
      note(operand);
      if (operand.kind == Operand::Register) inProgram[operand.index] = true;
    };
    for (const Operand &argument : step.arguments) argument.walk(use);
    step.result.forEachLeaf([&](const Expectation &leaf) {
      use(leaf.operand);
      if (leaf.target >= 0) use({Operand::Register, static_cast<uint32_t>(leaf.target)});
    });
    for (int exit : {step.exitBefore, step.exitAfter})
      if (exit != restart) lastTaker[exit] = position;
  }
  lastTaker.back() = end;
  for (auto [exit, taker] : llvm::zip(segment.exits, lastTaker))
    if (taker)
      exit.forEachOperand(useAt(*taker));
    else
      exit = {};

  for (auto [index, position] : llvm::enumerate(segment.lastUse))
    if (inProgram[index] && position < end) segment.steps[position].releases.push_back(index);
}

namespace {

std::string describeStep(const Step &step) {
  if (step.kind == Step::Check) return "check " + step.condition->str();
  std::string results, arguments;
  step.result.forEachLeaf([&](const Expectation &leaf) {
    if (leaf.target < 0 && !leaf.extent) return;
    results += results.empty() ? "" : ", ";
    results += leaf.extent ? leaf.extent->value.str() : fmt::format("%{}", leaf.target);
    if (leaf.layout) results += ": " + leaf.layout->str();
  });
  const size_t positional = step.arguments.size() - (step.names ? Py_SIZE(step.names) : 0);
  for (auto [index, argument] : llvm::enumerate(step.arguments)) {
    if (index > 0) arguments += ", ";
    if (index >= positional) arguments += text(itemsOf(step.names)[index - positional]) + "=";
    arguments += describe(argument);
  }
  return fmt::format("{}{}{}({})", results, results.empty() ? "" : " = ",
                     describeObject(step.callable), arguments);
}

} // namespace

std::string describeProgram(const Segment &segment) {
  std::string shown;
  for (const Guard &guard : segment.guards)
    if (guard.expected.layout)
      shown += fmt::format("input {}: {}\n", describe(guard.holder), guard.expected.layout->str());
  llvm::ArrayRef<Region> regions = regionsOf(segment);
  for (auto [position, step] : llvm::enumerate(segment.steps)) {
    if (!regions.empty() && position == regions.front().end) regions = regions.drop_front();
    const bool native = !regions.empty() && position >= regions.front().begin;
    if (native && position == regions.front().begin)
      shown += fmt::format("native, {} kernel(s):\n", regions.front().code->kernelIds().size());
    shown += fmt::format("{}{}\n", native ? "  " : "", describeStep(step));
  }
  return shown;
}

} // namespace sot
