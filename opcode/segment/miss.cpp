#include "opcode/segment/miss.h"

#include <fmt/format.h>
#include <llvm/Support/SaveAndRestore.h>

namespace sot {

namespace {

/// Names values by the path that the guards took to them.
class Explainer {
public:
  explicit Explainer(const Segment &segment, const EntryState *entered = nullptr)
      : segment(segment), entered(entered), code(segment.code) {
    for (const Guard &guard : segment.guards)
      if (guard.expected.target >= 0) sources.try_emplace(guard.expected.target, &guard);
  }

  std::string demand(const Guard &guard) const {
    if (guard.read == Guard::Condition) return guard.condition->str();
    if (guard.read == Guard::Distinct) return "the objects that are written are distinct";
    if (guard.read == Guard::Unnoticed) return "what is let go of has no finaliser";
    if (guard.read == Guard::Depth) return "the recursion limit is far enough";
    const ValueCheck &expected = guard.expected;
    if (expected.kind == ValueCheck::Type)
      return fmt::format("type({}) is {}", path(guard), describeObject(expected.operand.object));
    return fmt::format("{} is {}", path(guard), wanted(expected));
  }

  std::string path(const Operand &operand) const {
    // The path along a linked list is as long as the list.
    constexpr int longestPath = 32;
    const llvm::SaveAndRestore deeper(depth, depth + 1);
    const Guard *source = sourceOf(operand);
    if (source && depth > longestPath) return "(...)";
    return source ? path(*source) : describe(operand);
  }

  std::string explain(const Guard &guard, const EntryState &state,
                      const Registers &registers) const {
    if (guard.read == Guard::Condition) return conditionText(*guard.condition);
    if (guard.read == Guard::Distinct) return "objects that were distinct are now the same";
    if (guard.read == Guard::Unnoticed)
      return "an object that is let go of now has a finaliser or a weak reference";
    if (guard.read == Guard::Depth) return "the call is too close to the recursion limit";
    const ValueCheck &expected = guard.expected;
    const std::string place = path(guard);
    Object found = readFor(guard, state, registers);
    if (found && expected.kind == ValueCheck::Tensor)
      return layoutChange(place, *expected.layout, found, registers);
    if (found && expected.kind == ValueCheck::Type)
      return fmt::format("type({}): {} -> {}", place, describeObject(expected.operand.object),
                         Py_TYPE(found.get())->tp_name);
    return fmt::format("{}: {} -> {}", place, wanted(expected), describeObject(found));
  }

private:
  const Guard *sourceOf(const Operand &operand) const {
    return operand.kind == Operand::Register ? sources.lookup(operand.index) : nullptr;
  }

  std::string itemPath(const Guard &guard) const {
    if (!guard.key) return fmt::format("{}[{}]", path(guard.holder), path(*guard.argument));
    const Guard *source = sourceOf(guard.holder);
    if (PyUnicode_Check(guard.key) &&
        (guard.holder.kind == Operand::Constant || (source && source->read == Guard::Scope)))
      return text(guard.key);
    if (source && source->read == Guard::InstanceDict)
      return fmt::format("{}.{}", path(source->holder), text(guard.key));
    return fmt::format("{}[{}]", path(guard.holder), describeObject(guard.key));
  }

  std::string path(const Guard &guard) const {
    switch (guard.read) {
    case Guard::Slot: {
      PyObject *name = slotName(code, static_cast<int>(guard.holder.index));
      // After a break, a variable's value may be on the stack already.
      for (int local = 0; !name && entered && slotName(code, local); ++local)
        if (entered->slot(local) && entered->slot(local) == entered->slot(guard.holder.index))
          name = slotName(code, local);
      return name ? text(name) : "an intermediate value";
    }
    case Guard::Function: return describeObject(asObject(code));
    case Guard::Scope:
      return std::array{"locals()", "globals()", "__builtins__"}[guard.holder.index];
    case Guard::Item: return itemPath(guard);
    case Guard::Element:
      return fmt::format("{}[{}]", path(guard.holder), describe(*guard.argument));
    case Guard::Length: return fmt::format("len({})", path(guard.holder));
    case Guard::Keys: return fmt::format("{}.keys()", path(guard.holder));
    case Guard::ClassAttribute:
    case Guard::OwnAttribute: return fmt::format("{}.{}", path(guard.holder), text(guard.key));
    case Guard::Bases: return path(guard.holder) + ".__mro__";
    case Guard::InstanceDict: return path(guard.holder) + ".__dict__";
    case Guard::Cell: return path(guard.holder) + ".cell_contents";
    case Guard::Descriptor:
      return fmt::format("{}.{}", path(guard.holder),
                         llvm::StringRef("." + describeObject(guard.key)).rsplit('.').second.str());
    case Guard::Call:
      return fmt::format("{}({})", describeObject(guard.key), describe(*guard.holder.items));
    default: return path(guard.holder);
    }
  }

  std::string wanted(const ValueCheck &expected) const {
    switch (expected.kind) {
    case ValueCheck::Absent: return "nothing";
    case ValueCheck::Integer:
      return expected.extent->binds ? "an int" : expected.extent->value.str();
    case ValueCheck::Function: return describe(expected.operand.items->front());
    case ValueCheck::Tensor: return expected.layout->str();
    default: return path(expected.operand);
    }
  }

  std::string conditionText(const graph::Condition &condition) const {
    std::string shown = fmt::format("{} no longer holds", condition.str());
    llvm::SmallDenseSet<unsigned> named;
    condition.value.forEachSymbol([&](unsigned symbol) {
      if (named.insert(symbol).second)
        shown += fmt::format(", s{} being {}", symbol, origin(symbol));
    });
    return shown;
  }

  std::string origin(unsigned symbol) const {
    auto binds = [&](const Extent &extent) {
      return extent.binds && extent.value.asSymbol() == symbol;
    };
    for (const Guard &guard : segment.guards) {
      if (guard.expected.extent && binds(*guard.expected.extent)) return path(guard);
      if (!guard.expected.layout) continue;
      for (auto [axis, size] : llvm::enumerate(guard.expected.layout->sizes))
        if (binds(size)) return fmt::format("{}.shape[{}]", path(guard), axis);
    }
    return "a stride";
  }

  static std::string layoutChange(const std::string &place, const Layout &layout, PyObject *tensor,
                                  const Registers &registers) {
    TensorView view;
    if (!readTensor(*layout.framework, tensor, view)) return place + " has no plain layout";
    auto change = [&](std::string_view field, const auto &before, const auto &after) {
      return fmt::format("{}.{}: {} -> {}", place, field, before, after);
    };
    const Signature &was = layout.signature, &now = view.signature;
    if (was.typeName() != now.typeName()) return change("dtype", was.typeName(), now.typeName());
    if (was.needsGradient != now.needsGradient)
      return change("requires_grad", was.needsGradient, now.needsGradient);
    if (was != now) return place + ": its device or flags changed";
    if (layout.sizes.size() != view.sizes.size())
      return change("ndim", layout.sizes.size(), view.sizes.size());
    for (auto [axis, size, actual] : llvm::enumerate(layout.sizes, view.sizes))
      if (size.value.evaluate(registers.symbols) != actual ||
          (actual < 2 && !size.value.isConstant()))
        return change(fmt::format("shape[{}]", axis), size.value.str(), actual);
    return change("strides", graph::str(layout.strideShape()),
                  graph::str(graph::Shape(view.strides.begin(), view.strides.end())));
  }

  const Segment &segment;
  const EntryState *entered;
  PyCodeObject *code;
  llvm::DenseMap<uint32_t, const Guard *> sources;
  mutable int depth = 0;
};

} // namespace

std::string explainFailure(const Segment &segment, const Guard &guard, const EntryState &state,
                           const Registers &registers) {
  return Explainer(segment, &state).explain(guard, state, registers);
}

std::string describeGuards(const Segment &segment) {
  const Explainer explainer(segment);
  std::string lines;
  for (const Guard &guard : segment.guards) lines += explainer.demand(guard) + "\n";
  return lines;
}

std::vector<std::pair<uint32_t, std::string>> nameInputs(const Segment &segment) {
  const Explainer explainer(segment);
  std::vector<std::pair<uint32_t, std::string>> names;
  for (const Guard &guard : segment.guards)
    if (checksInput(guard)) names.emplace_back(guard.holder.index, explainer.path(guard.holder));
  return names;
}

} // namespace sot
