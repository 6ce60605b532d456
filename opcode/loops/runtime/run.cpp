// How a run begins, lets others have their turn, and ends.
#include "opcode/loops/runtime/run.h"

#include "graph/runtime/executable.h"
#include "opcode/cpython/activity.h"
#include "opcode/loops/tensors.h"
#include "opcode/segment/finalisers.h"

#include <llvm/ADT/STLExtras.h>

namespace sot::loops {

namespace {

/// A container of numbers, which may be too long for `TrialDeletion` to vouch for.
bool holdsOnlyInert(PyObject *object, int depth = 2) {
  if (!PyList_CheckExact(object) && !PyTuple_CheckExact(object)) return isInert(object);
  return depth > 0 && llvm::all_of(itemsOf(object), [&](PyObject *item) {
           return PyFloat_CheckExact(item) || holdsOnlyInert(item, depth - 1);
         });
}

bool haveEqualWords(const Type &type, const int64_t *first, const int64_t *second) {
  return std::equal(first, first + type.words, second);
}

} // namespace

const Framework *numPy() {
  for (const Framework *framework : frameworks())
    if (framework->errorVariable) return framework;
  return nullptr;
}

std::optional<unsigned> presentTraps() {
  const Framework &framework = *numPy();
  if (!framework.modes.empty() && text(callObject(framework.permission)) != "native")
    return std::nullopt;
  // Only a result that is not finite is looked into.
  const unsigned traps = errorState(framework).traps;
  return traps & graph::TrapUnderflow ? std::nullopt : std::optional(traps);
}

Run::Run(const Code &code, TypeProfile &profile)
    : code(code), profile(profile), cells(code.inputs.size() + code.cellCount),
      memory(code.sites.size()), passTime(SOT_IMPORT("sot._engine", "pass_time")) {}

bool Run::enter(Frame running) {
  // Inlined calls take no frames, so they must be far from failing for want of one.
  constexpr int framesOfLibrary = 32;
  frame = running;
  if (presentTraps() != code.traps || recursionRemaining() <= code.depth + framesOfLibrary)
    return false;
  if (code.tensorClass && settingsOf(rulesOf(code.tensorClass)) != code.tensorSettings)
    return false;
  for (int index = 0; index < code.variableCount + frame.slotCount(); ++index)
    cell(index).tag = keptTag;
  const CollectorPaused paused;
  for (auto [index, input] : llvm::enumerate(code.inputs)) {
    Cell &own = cellOfInput(index);
    Object object = readInput(input, frame, boxer.inputs);
    // An iterator's references are counted, and the frame has one.
    PyObject *borrowed = object;
    if (input.type && input.type->isIterator()) object = {};
    if (input.type && !unbox(borrowed, *input.type, own.words)) return false;
    if (input.likeness && likenessOf(object) != input.likeness) return false;
    if (input.isVariable()) {
      PyObject *container = containerOf(input, frame, boxer.inputs);
      if (!container || (input.twin >= 0 &&
                         container != containerOf(code.inputs[input.twin], frame, boxer.inputs)))
        return false;
    }
    boxer.inputs.push_back(std::move(object));
    if (input.home < 0) continue;
    own.tag = input.type ? llvm::find(code.types, input.type) - code.types.begin() : keptTag;
    cell(input.home) = own;
  }
  return dropsNothingNoticed();
}

/// The values that the loop replaces are let go only when it ends.
bool Run::dropsNothingNoticed() {
  ObjectList replaced;
  for (int slot : code.assignedSlots) replaced.push_back(frame.slot(slot));
  for (auto [input, object] : llvm::zip(code.inputs, boxer.inputs))
    if (input.isVariable() && input.home >= 0) replaced.push_back(object);
  auto isNoticed = [&](auto isHarmless) {
    llvm::erase_if(replaced, [&](PyObject *object) { return !object || isHarmless(object); });
    if (replaced.empty()) return false;
    TrialDeletion trial(boxer.inputs);
    for (PyObject *object : replaced) trial.drop(object);
    return trial.isNoticed();
  };
  // Looking through a long list takes time, so that is done only if it would die.
  return !isNoticed(isInert) || !isNoticed([](PyObject *object) { return holdsOnlyInert(object); });
}

Outcome Run::execute(DeoptState &deopt, ThreadChoice threads) {
  // Finding out whether threads pay would itself slow a short run.
  const bool wasShort = outcome.fuel > 0 && outcome.fuel < fullFuel && !threads.isForced;
  outcome = {};
  effort = 0;
  mustLeave = false;
  traps = code.traps;
  const std::optional<int> early =
      code.counterInput >= 0 && !wasShort ? shareIterations(*this, threads) : std::nullopt;
  const Code::Ending ending =
      early ? Code::Ending{*early} : code.run(&cell(0), this, code.addresses.data());
  const ExitPoint &exit = code.exits[ending.exit];
  outcome.isOrderly = exit.isOrderly;
  spend(ending.fuel);
  if (code.tensorClass) {
    constexpr int64_t costOfTensors = 400;
    outcome.gain -= costOfTensors;
    // Other threads may run while a tensor is boxed.
    if (code.borrows) collect(exit.levels.back().endCell);
  }
  describe(exit, deopt);
  return outcome;
}

void Run::describe(const ExitPoint &exit, DeoptState &deopt) {
  const CollectorPaused paused;
  writeBack();
  // A variable that has kept its value keeps its object.
  for (auto [index, input] : llvm::enumerate(code.inputs))
    if (input.source == Input::Slot && input.home >= 0 && isUnchanged(index))
      cell(input.home).tag = keptTag;
  deopt.kind = exception ? Exit::Throw : Exit::Cut;
  deopt.value = std::exchange(exception, {});
  for (const ExitPoint::Level &level : exit.levels) {
    FrameValues &values = deopt.frames.emplace_back(FrameValues{&level.state});
    if (level.function != rootFrame) values.function = boxer.inputs[level.function];
    for (int index = level.firstCell; index < level.endCell; ++index)
      values.slots.push_back(cell(index).tag == keptTag ? share(frame.slot(index - level.firstCell))
                                                        : box(index));
  }
}

void Run::reset() {
  constexpr Py_ssize_t mostKeptBytes = 1 << 12;
  held.clear();
  boxer.views.clear();
  boxer.inputs.clear();
  shadows.clear();
  writtenTensors.clear();
  generator = {};
  survivors = heldBytes = 0;
  for (SiteMemory &site : memory) {
    site.spares.clear();
    // A frame may have been given a view of it.
    if (site.scratch &&
        (Py_REFCNT(site.scratch.get()) > 1 || PyObject_Length(site.scratch) > mostKeptBytes))
      site.scratch = {};
  }
  for (std::vector<char> &bytes : buffers)
    if (bytes.size() > mostKeptBytes) bytes = std::vector<char>();
}

bool Run::isUnchanged(size_t input) {
  const Cell &now = cell(code.inputs[input].home), &before = cellOfInput(input);
  return now.tag == keptTag ||
         (now.tag == before.tag && haveEqualWords(*code.types[now.tag], now.words, before.words));
}

void Run::writeBack() {
  if (code.variableCount == 0) return;
  for (auto [index, input] : llvm::enumerate(code.inputs)) {
    if (!input.isVariable() || input.home < 0 || isUnchanged(index)) continue;
    Object value = box(input.home);
    writeVariable(input, frame, boxer.inputs, value);
    cellOfInput(index) = cell(input.home);
    if (Object old = std::exchange(boxer.inputs[index], std::move(value))) hold(std::move(old));
  }
}

bool Run::inputsStillHold() {
  // Any tensor may have been given other memory, or a gradient.
  if (code.tensorClass) return false;
  const std::optional<unsigned> present = presentTraps();
  if (isTraced() || !present || (!code.setsTraps && present != traps)) return false;
  traps = *present;
  for (auto [index, input] : llvm::enumerate(code.inputs)) {
    if (input.source == Input::Constant || input.twin >= 0 ||
        (input.source == Input::Slot && input.home >= 0))
      continue;
    const Object now = readInput(input, frame, boxer.inputs);
    PyObject *before = boxer.inputs[index];
    // Reading a method binds it anew. These compare what they are made of by identity.
    if (now != before && !(now && before && (PyMethod_Check(now) || PyCFunction_Check(now)) &&
                           Py_IS_TYPE(now.get(), Py_TYPE(before)) &&
                           PyObject_RichCompareBool(now, before, Py_EQ) == 1))
      return false;
    if (input.likeness && PyFunction_Check(now) && likenessOf(now) != input.likeness) return false;
    if (Cell fresh; input.home < 0 && input.type && input.type->is(Kind::Array) &&
                    !(unbox(now, *input.type, fresh.words) &&
                      haveEqualWords(*input.type, fresh.words, cellOfInput(index).words)))
      return false;
  }
  return true;
}

void Run::expose(int exit, llvm::function_ref<void()> call, bool mayResume) {
  const auto &levels = code.exits[exit].levels;
  // Other threads may run while a tensor is boxed.
  const uint64_t switches = threadSwitches();
  if (code.tensorClass && code.borrows) collect(levels.back().endCell);
  {
    const CollectorPaused paused;
    writeBack();
  }
  outcome.gain -= code.variableCount + (code.borrows ? 2 * levels.back().endCell : 0);
  if (code.borrows)
    collect(levels.back().endCell);
  else
    collectIfDue(levels.back().endCell);
  const Object settings = code.setsTraps ? errorValue(*numPy()) : Object();
  FrameCanary canary;
  {
    frame.pointAt(*levels.front().instruction);
    std::optional<ShadowScope> scope;
    if (const int input = levels.back().function; input != rootFrame) {
      PyObject *function = boxer.inputs[input];
      Object &shadow = shadows[input];
      if (!shadow)
        shadow = makeShadowFrame(codeOfFunction(function), PyFunction_GET_GLOBALS(function));
      scope.emplace(shadow, levels.back().instruction);
    }
    canary.place();
    call();
  }
  const bool hasNewSettings = settings && settings != errorValue(*numPy());
  if (!mayResume && !canary.isDisturbed() && switches == threadSwitches() && !hasNewSettings)
    return;
  constexpr int64_t costOfInput = 4, costOfNewSettings = 150;
  outcome.gain -= costOfInput * std::ssize(code.inputs) + (hasNewSettings ? costOfNewSettings : 0);
  generator = {};
  const CollectorPaused paused;
  mustLeave |= !inputsStillHold();
}

int64_t Run::poll(int exit) {
  effort = 0;
  // A handler is given the frame, which must be real. And the driver may give up a loop that loses.
  // The fuel since the last refill has not been counted yet.
  constexpr int64_t toleratedLoss = fullFuel / 2;
  if (mustLeave || signalsPending() || outcome.gain < -toleratedLoss) return leaveBy(exit);
  const bool collects = std::exchange(hasNewContainers, false);
  // A thread that has ended may have left an exception, or a call, for this one.
  constexpr unsigned period = 16;
  if (!collects && !hasOtherThreads() && ++polls % period != 0) return 0;
  try {
    expose(exit, [&] {
      // Making a container starts a collection that is due, or asks for one.
      if (collects) own(PySet_New(nullptr));
      callObject(passTime);
    });
    return mustLeave ? leaveBy(exit) : 0;
  } catch (...) {
    return raiseAt(exit);
  }
}

int64_t Run::raiseAt(int exit) {
  if (!PyErr_Occurred()) PyErr_NoMemory();
  exception = takeException();
  return leaveBy(exit);
}

} // namespace sot::loops
