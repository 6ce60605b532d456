#include "opcode/segment/segment.h"

#include "opcode/cpython/operators.h"

namespace sot {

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

bool exceedsSizeLimits(const Segment &segment, llvm::MutableArrayRef<int64_t> symbols) {
  return llvm::any_of(segment.sizeLimits, [&](const SizeLimit &limit) {
    for (const auto &[symbol, value] : limit.derived)
      symbols[symbol] = value.evaluate(symbols).value_or(0);
    return !limit.condition.holds(symbols);
  });
}

void makeRoom(Registers &registers, const Segment &segment) {
  if (registers.values.size() < segment.layouts.size())
    registers.values.resize(segment.layouts.size());
  if (registers.symbols.size() < segment.hints.size())
    registers.symbols.resize(segment.hints.size());
}

StepStatus runStep(const Step &step, Registers &registers) {
  if (step.kind == Step::Check)
    return step.condition->holds(registers.symbols) ? StepStatus::Done : StepStatus::Unexpected;
  Object result = tryCallWith(step.callable, step.arguments, step.names, registers);
  if (!result) return StepStatus::Raised;
  return step.result.metBy(result, registers) ? StepStatus::Done : StepStatus::Unexpected;
}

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
  for (const Operand &argument : step.arguments) add(layoutIn(argument, segment));
  return elements;
}

bool isOnScalars(const Step &step, const Segment &segment) {
  auto isArray = [](const Layout *layout) {
    return layout && (layout->framework->exchangeTable ? !layout->sizes.empty()
                                                       : !isScalarType(layout->type));
  };
  auto isArrayOperand = [&](const Operand &part) { return isArray(layoutIn(part, segment)); };
  if (step.kind != Step::Tensor) return true;
  if (isArray(step.result.layout)) return false;
  if (step.callable == infoOf(Operator::GetItem).function) return true;
  if (step.callable != infoOf(Operator::SetItem).function)
    return llvm::none_of(step.arguments, isArrayOperand);
  size_t integers = 0;
  bool hasOthers = false;
  step.arguments[1].walk([&](const Operand &part) {
    if (part.kind == Operand::Constant) {
      const Objects items =
          PyTuple_Check(part.object) ? itemsOf(part.object) : Objects(part.object);
      integers += items.size();
      hasOthers |= !llvm::all_of(items, [](PyObject *item) { return PyLong_CheckExact(item); });
    } else if (part.kind != Operand::Tuple) {
      ++integers;
      hasOthers |= part.items || isArrayOperand(part);
    }
  });
  return !hasOthers && isArrayOperand(step.arguments[0]) &&
         integers == segment.layouts[step.arguments[0].index]->sizes.size();
}

int firstStoringExit(const Segment &segment, int after, int last) {
  for (int exit = after + 1; exit <= last; ++exit)
    if (!segment.exits[exit].stores.empty()) return exit;
  return noExit;
}

} // namespace sot
