#include "opcode/replay/inner_calls.h"

#include "opcode/cpython/hook.h"
#include "opcode/cpython/native_thread.h"
#include "opcode/cpython/watch.h"
#include "opcode/native/data_flow.h"
#include "opcode/native/planner.h"
#include "opcode/replay/driver.h"
#include "opcode/replay/observer.h"
#include "opcode/replay/translated.h"
#include "opcode/segment/to_python.h"
#include "opcode/tensors/tracers.h"

namespace sot {

namespace {

bool isPure(const Segment &segment) {
  llvm::DenseSet<uint32_t> own;
  for (const Step &step : segment.steps) {
    if (step.kind == Step::State || step.mayRunAnything() ||
        (step.kind == Step::Tensor && !isOfOtherTensors(step)) ||
        !llvm::all_of(step.written, [&](uint32_t index) { return own.contains(index); }))
      return false;
    const bool viewsOwn = !anyRegister(
        step, [&](uint32_t index) { return segment.layouts[index] && !own.contains(index); });
    forEachNewTensor(step, [&](const ValueCheck &leaf) {
      if (!leaf.isView || viewsOwn) own.insert(leaf.target);
    });
  }
  return segment.exits.back().kind == Exit::Return && !segment.externalBackend &&
         llvm::all_of(segment.exits, [](const Exit &exit) { return exit.stores.empty(); });
}

void rejectSegment(Segment &segment, const std::string &reason) {
  segment.isRejected = true;
  planNothing(segment, reason);
}

Object callInner(PyObject *cache, PyObject *function, Objects arguments, const Waiver *waiver) {
  const bool isTranslatable = !settings.disabled && !isTraced() && !isHookTaken() &&
                              NativeThread::enter().stackRoom() == StackRoom::Ample;
  if (!isTranslatable) return callObject(function, {arguments});
  const Unwatched unwatched;
  const Unobserved unobserved;
  Object value;
  auto call = [&] {
    value = own(Driver(*translationOf(cache)).startInner(function, {arguments}, waiver));
  };
  Profiler *timing = profiler();
  timing ? timing->during(Part::Guards, call) : call();
  return value;
}

} // namespace

Object callWithCache(PyObject *cache, PyObject *function, Objects arguments) {
  return callInner(cache, function, arguments, nullptr);
}

Object recordForBinding(PyObject *cache, PyObject *function, Objects arguments,
                        const Waiver &waiver) {
  Object value = callInner(cache, function, arguments, &waiver);
  // So that no report takes a segment that will never run for native.
  for (const auto &segment :
       translationOf(cache)->cache.entry(codeOfFunction(function), 0).segments)
    if (segment->runs == 0 && !segment->isRejected && !isPure(*segment))
      rejectSegment(*segment, "PyTorch runs a checkpoint that has a graph break or a side effect");
  return value;
}

std::unique_ptr<BoundProgram> BoundProgram::bind(PyObject *cache, PyObject *function,
                                                 Objects arguments) {
  Entry &entry = translationOf(cache)->cache.entry(codeOfFunction(function), 0);
  Registers registers;
  Replay found{.onlyBinds = &registers};
  replay(entry, {function, arguments}, false, found);
  if (!found.segment) return nullptr;
  return std::unique_ptr<BoundProgram>(new BoundProgram(cache, found, std::move(registers)));
}

BoundProgram::BoundProgram(PyObject *cache, Replay &found, Registers filled)
    : cache(share(cache)), entry(std::move(found.use)), segment(*found.segment), pin(segment.pool),
      registers(std::move(filled)) {
  llvm::BitVector isMade(segment.layouts.size());
  for (const Step &step : segment.steps)
    forEachNewTensor(step, [&](const ValueCheck &leaf) { isMade.set(leaf.target); });
  for (auto [index, layout] : llvm::enumerate(segment.layouts)) {
    if (!layout) continue;
    if (!isMade[index])
      inputRegisters.push_back(index);
    else if (segment.lastUse[index] == segment.steps.size())
      outputRegisters.push_back(index);
  }
}

bool BoundProgram::isUsable() const { return !segment.isRejected && isPure(segment); }

void BoundProgram::reject(const std::string &reason) { rejectSegment(segment, reason); }

bool BoundProgram::stillServes(PyObject *function, Objects arguments, Objects tensors) {
  if (readsTheSame({function, arguments}, tensors)) return true;
  ++segment.failures;
  return false;
}

bool BoundProgram::readsTheSame(const EntryState &state, Objects tensors) const {
  Registers now;
  makeRoom(now, segment);
  if (checkGuards(segment.guards, 0, state, now) < segment.guards.size()) return false;
  for (const unsigned symbol : segment.guardedSymbols.set_bits())
    if (now.symbols[symbol] != registers.symbols[symbol]) return false;
  for (auto [held, read] : llvm::zip(registers.values, now.values))
    if (held && read && held != read && !sameConstant(held, read)) return false;
  return std::ranges::equal(tensors, inputRegisters, [&](PyObject *tensor, uint32_t index) {
    return now.values[index] == tensor;
  });
}

Object BoundProgram::inputs() const {
  ObjectList tensors;
  for (const uint32_t index : inputRegisters) tensors.push_back(registers.values[index]);
  return makeList(tensors);
}

std::optional<Registers> BoundProgram::registersWith(Objects tensors) const {
  if (tensors.size() != inputRegisters.size()) return std::nullopt;
  Registers filled = registers;
  TensorView view;
  for (auto [index, tensor] : llvm::zip(inputRegisters, tensors)) {
    // A plain tensor may stand for a parameter.
    const Layout &layout = *segment.layouts[index];
    if (frameworkOf(tensor) != layout.framework || !readTensor(*layout.framework, tensor, view) ||
        view.signature != layout.signature || !layout.acceptsStorage(tensor, view, filled.symbols))
      return std::nullopt;
    filled.values[index] = share(tensor);
  }
  return filled;
}

Object BoundProgram::outputsIn(const Registers &filled) const {
  ObjectList tensors;
  for (const uint32_t index : outputRegisters) tensors.push_back(filled.values[index]);
  return makeList(tensors);
}

Object BoundProgram::run(Objects tensors) {
  Translation &translation = *translationOf(cache);
  const Unwatched unwatched;
  const Unobserved unobserved;
  if (translation.options.native && !segment.planned && segment.runs >= segment.plansFrom)
    compile(segment);
  if (!isFinished && (mostlyFails(segment) || (segment.plan && segment.plan->regions.empty()))) {
    reject("PyTorch runs a checkpoint in which nothing is native, or whose inputs keep changing");
    return share(Py_None);
  }
  std::optional<Registers> filled = registersWith(tensors);
  if (!filled) return share(Py_None);
  ExitTaken taken = runUnshared(segment, *filled, entry->feedback, isFinished);
  ++segment.runs;
  if (taken.exception) {
    restoreException(std::move(taken.exception));
    throw PythonError{};
  }
  if (taken.exit + 1 != std::ssize(segment.exits)) {
    ++segment.failures;
    return share(Py_None);
  }
  const int64_t gain = savingsOfReplay(segment, false);
  translation.account.addRun(gain);
  translation.innerGain += gain;
  Observer::notify(&Observer::hit, segment);
  Object outputs = outputsIn(*filled);
  if (!isFinished) latest = std::move(*filled);
  return outputs;
}

Object BoundProgram::runSteps(Objects tensors) const {
  std::optional<Registers> filled = registersWith(tensors);
  if (!filled) return share(Py_None);
  for (const Step &step : segment.steps) {
    const StepStatus status = runStep(step, *filled);
    if (status == StepStatus::Raised) throw PythonError{};
    if (status == StepStatus::Unexpected) return share(Py_None);
    for (const uint32_t index : step.releases) filled->values[index] = {};
  }
  return outputsIn(*filled);
}

Object BoundProgram::finish(Objects outputs) {
  if (std::exchange(isFinished, true) || latest.values.empty() ||
      outputs.size() != outputRegisters.size())
    throw std::invalid_argument("no run gives these outputs");
  Registers filled = std::exchange(latest, {});
  for (const uint32_t index : inputRegisters)
    filled.values[index] = std::move(registers.values[index]);
  for (auto [index, tensor] : llvm::zip(outputRegisters, outputs))
    filled.values[index] = share(tensor);
  DeoptState exit;
  takeExit(segment.exits.back(), filled, exit);

  llvm::BitVector isTaken(registers.values.size());
  for (const Step &step : segment.steps) {
    forEachRegister(step, [&](uint32_t index) { isTaken.set(index); });
    step.result.forEachLeaf([&](const ValueCheck &leaf) {
      if (leaf.operand.kind == Operand::Register) isTaken.set(leaf.operand.index);
    });
  }
  for (auto [index, value] : llvm::enumerate(registers.values))
    if (!isTaken[index]) value = {};
  return std::move(exit.value);
}

} // namespace sot
