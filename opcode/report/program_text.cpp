#include "opcode/report/program_text.h"

#include "opcode/native/region.h"

#include <fmt/format.h>

namespace sot {

namespace {

std::string stepText(const Step &step) {
  if (step.kind == Step::Check) return "check " + step.condition->str();
  std::string results, arguments;
  step.result.forEachLeaf([&](const ValueCheck &leaf) {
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

std::string programText(const Segment &segment) {
  std::string shown;
  for (const Guard &guard : segment.guards)
    if (guard.expected.layout)
      shown += fmt::format("input {}: {}\n", describe(guard.holder), guard.expected.layout->str());
  std::vector<std::string> lines;
  for (const Step &step : segment.steps) lines.push_back(stepText(step));
  for (const Region &region : regionsOf(segment)) {
    if (segment.plan->isIdle(region)) continue;
    for (size_t step = region.begin; step < region.end; ++step) lines[step].insert(0, "  ");
    lines[region.begin].insert(
        0, fmt::format("native, {} kernel(s):\n", region.code->kernelIds().size()));
  }
  for (const auto &[step, reason] : stepsLeftToFramework(segment))
    lines[step] += "  # not native: " + reason;
  for (const std::string &line : lines) shown += line + '\n';
  return shown;
}

} // namespace sot
