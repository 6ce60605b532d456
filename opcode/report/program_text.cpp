#include "opcode/report/program_text.h"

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
  llvm::ArrayRef<Region> regions = regionsOf(segment);
  llvm::ArrayRef<Declined> declined = declinedIn(segment);
  for (auto [position, step] : llvm::enumerate(segment.steps)) {
    if (!regions.empty() && position == regions.front().end) regions = regions.drop_front();
    const bool native = !regions.empty() && position >= regions.front().begin;
    if (native && position == regions.front().begin)
      shown += fmt::format("native, {} kernel(s):\n", regions.front().code->kernelIds().size());
    shown += (native ? "  " : "") + stepText(step);
    if (!declined.empty() && declined.front().step == position) {
      shown += "  # not native: " + declined.front().reason;
      declined = declined.drop_front();
    }
    shown += '\n';
  }
  return shown;
}

} // namespace sot
