#include "opcode/segment/segment.h"

#include "opcode/export/external_backend.h"
#include "opcode/native/region.h"

#include <fmt/format.h>

namespace sot {

static uint64_t latestSerial = 0;

Segment::Segment() : serial(++latestSerial) {}
Segment::~Segment() = default;

namespace {

/// A store is needed until another replaces it, and for as long as the objects that it makes are.
void findReplacedStores(Segment &segment) {
  llvm::DenseMap<uint32_t, int> replacedAt, neededUntil;
  auto needUntil = [&](int exit) {
    return [&neededUntil, exit](const Operand &operand) {
      if (operand.kind == Operand::Register)
        neededUntil[operand.index] = std::max(neededUntil[operand.index], exit);
    };
  };
  for (auto exit = static_cast<int>(segment.exits.size()); exit-- > 0;) {
    segment.exits[exit].forEachStateOperand(needUntil(exit + 1));
    for (Store &store : llvm::reverse(segment.exits[exit].stores)) {
      if (store.skippable && replacedAt.contains(store.place))
        store.neededUntil = replacedAt[store.place];
      for (const Action &action : store.actions)
        if (action.target >= 0)
          store.neededUntil = std::max(store.neededUntil, neededUntil.lookup(action.target));
      store.forEachOperand(needUntil(store.neededUntil));
      if (store.replaces) replacedAt[store.place] = exit;
    }
  }
}

/// The first step before which an exit has been committed, or the number of steps.
size_t commitPosition(const Segment &segment, int exit) {
  return std::ranges::lower_bound(segment.steps, exit, {}, &Step::exitBefore) -
         segment.steps.begin();
}

void findTryEnds(Segment &segment) {
  constexpr int64_t longEnough = 1 << 18;
  const std::vector<Step> &steps = segment.steps;
  int64_t elements = 0;
  bool writes = false;
  const Step *previous = nullptr;
  auto close = [&] {
    if (previous && previous->location.handler && writes &&
        (elements >= longEnough || (elements > 0 && !segment.hints.empty())))
      segment.tryEnds.push_back(previous - steps.data() + 1);
    elements = writes = false;
  };
  for (const Step &step : steps) {
    if (!step.location.code) continue;
    if (previous && previous->location.handler != step.location.handler) close();
    writes |= step.writesLiveIn;
    elements += elementsTouchedBy(step, segment, segment.hints);
    previous = &step;
  }
  close();
}

} // namespace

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
    step.result.forEachLeaf([&](const ValueCheck &leaf) {
      use(leaf.operand);
      if (leaf.target >= 0) use({Operand::Register, static_cast<uint32_t>(leaf.target)});
    });
    for (int exit : {step.exitBefore, step.exitAfter})
      if (exit != restart) lastTaker[exit] = position;
  }
  findTryEnds(segment);
  for (const size_t position : segment.tryEnds) {
    std::optional<size_t> &taker = lastTaker[exitInside(segment, position)];
    taker = std::max(taker.value_or(0), position);
  }
  lastTaker.back() = end;
  for (auto [exit, taker] : llvm::zip(segment.exits, lastTaker))
    if (taker)
      exit.forEachStateOperand(useAt(*taker));
    else
      exit = {.stores = std::move(exit.stores), .closesLoop = exit.closesLoop};
  findReplacedStores(segment);

  for (auto [index, exit] : llvm::enumerate(segment.exits))
    for (const Store &store : exit.stores) {
      const auto note = useAt(commitPosition(segment, static_cast<int>(index)));
      store.forEachOperand(note);
      for (const Action &action : store.actions)
        if (action.target >= 0) {
          note({Operand::Register, static_cast<uint32_t>(action.target)});
          inProgram[action.target] = true;
        }
    }
  for (auto [index, position] : llvm::enumerate(segment.lastUse))
    if (inProgram[index] && position < end) segment.steps[position].releases.push_back(index);

  // The heap holds a stored value from its commit on, but a region must give it unless the store
  // is replaced by the time that the region ends.
  auto lastNeeded = [&](const Store &store) -> size_t {
    if (store.neededUntil == noExit) return end;
    const size_t position = commitPosition(segment, store.neededUntil);
    const bool mayStopShort = std::ranges::binary_search(segment.tryEnds, position);
    return mayStopShort || position == 0 ? position : position - 1;
  };
  for (const Exit &exit : segment.exits)
    for (const Store &store : exit.stores) store.forEachOperand(useAt(lastNeeded(store)));
}

int exitInside(const Segment &segment, size_t position) {
  const Step &step = segment.steps[position - 1];
  return step.irreversible ? step.exitAfter : step.exitBefore;
}

int64_t elementsTouchedBy(const Step &step, const Segment &segment,
                          llvm::ArrayRef<int64_t> symbols) {
  if (step.result.isView) return 0;
  int64_t elements = 0;
  auto add = [&](const Layout *layout) {
    if (layout) elements += graph::elementCount(layout->shape()).evaluate(symbols).value_or(0);
  };
  add(step.result.layout);
  for (const Operand &argument : step.arguments)
    if (argument.kind == Operand::Register) add(segment.layouts[argument.index]);
  return elements;
}

int firstStoringExit(const Segment &segment, int after, int last) {
  for (int exit = after + 1; exit <= last; ++exit)
    if (!segment.exits[exit].stores.empty()) return exit;
  return noExit;
}

namespace {

std::string describeStep(const Step &step) {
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
