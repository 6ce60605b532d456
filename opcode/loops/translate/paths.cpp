// The passes over a loop, and how its paths fork and leave.
#include "opcode/loops/translate/translator.h"

#include "graph/runtime/executable.h"
#include "opcode/loops/runtime/entry_points.h"
#include "opcode/loops/runtime/run.h"
#include "opcode/segment/warnings.h"

#include <llvm/ADT/ScopeExit.h>

#include <random>

namespace sot::loops {

namespace {

constexpr int mostPasses = 24;
constexpr size_t mostOperations = 40'000;

} // namespace

Translated translateLoop(Frame frame, int head, const TypeProfile &profile, int exitPeriod) {
  if (!presentTraps()) return {};
  Translator translator(frame, head, profile, exitPeriod);
  // Operations are tried on samples, which must not report anything.
  PyObject *errors = numPy()->errorVariable;
  const Object token = own(PyContextVar_Set(errors, errorState(*numPy()).raising));
  const auto restore = llvm::make_scope_exit([&] { PyContextVar_Reset(errors, token); });
  const ShadowScope silence(frameThatStopsWarnings(), nullptr);
  return translator.run();
}

Translator::Translator(Frame frame, int head, const TypeProfile &profile, int exitPeriod)
    : frame(frame), head(head), profile(profile),
      rootFlow(decode(frame.code()), loopBody(decode(frame.code()), head)),
      entryTraps(presentTraps().value_or(0)), exitPeriod(exitPeriod) {}

Translated Translator::run() {
  try {
    for (int pass = 0; pass == 0 || std::exchange(hasLearnt, false); ++pass) {
      if (pass == mostPasses) throw Decline{"its types do not settle"};
      translateOnce();
    }
    finishInputs();
    guardTensors();
  } catch (const Decline &decline) {
    return {nullptr, {{share(frame.code()), &rootFlow.code.instructions[head], decline.reason}}};
  }
  code->function = std::move(out).finish();
  if (auto arrays = independence.prove(code->function)) {
    code->accessedArrays = std::move(*arrays);
    code->counterInput =
        findInput({.source = Input::Slot, .index = frame.slotCount() - iteratorSlots});
  }
  return {closesLoop ? std::move(code) : nullptr, std::move(declined)};
}

void Translator::translateOnce() {
  if (std::exchange(versionsAreStale, false)) versions.clear();
  for (auto &[place, list] : versions)
    for (Version &version : list) version.label.reset();
  code = std::make_unique<Code>();
  code->types = {nullptr, objectType(nullptr), intern({Kind::None})};
  code->head = head;
  code->traps = entryTraps;
  code->setsTraps = setsTraps;
  traps = setsTraps ? graph::TrapDivide | graph::TrapOverflow | graph::TrapInvalid : entryTraps;
  out = Writer(), path = Path(), closesLoop = false, elementPasses = 0;
  declined.clear(), inputValues.clear(), usedInputs.clear(), variables.clear();

  cellsParameter = out.parameter(), runParameter = out.parameter();
  addressesParameter = out.parameter();
  fuel = out.variable(DType::I64), serial = out.variable(DType::I64);
  exitNumber = out.variable(DType::I64);
  end = out.newLabel();
  out.write(fuel, out.integer(fullFuel));
  out.write(serial, out.integer(0));
  enterLoop();
  merge();
  for (; !pending.empty(); pending.pop_front()) {
    if (out.size() > mostOperations) throw Decline{"it is too large"};
    Pending &next = pending.front();
    out.place(next.label);
    path = std::move(next.path);
    out.numbering = std::move(next.numbering);
    if (next.version) startVersion(*next.version);
    follow();
  }
  out.within(Writer::Exits, [&] {
    out.place(end);
    out.exit({out.read(exitNumber), out.read(fuel)});
  });
}

void Translator::follow() {
  try {
    while (std::exchange(path.hasArrived, true) || arrive()) {
      if (out.size() > mostOperations) throw Decline{"the loop is too large"};
      if (!path.snapshot) path.snapshot = std::make_shared<Path::Snapshot>(path);
      if (exitPeriod && level().index % exitPeriod == 0) plantExit();
      path.fuelDue += fuelOfInstruction();
      try {
        execute();
      } catch (const Again &) {
        continue;
      }
    }
  } catch (const Decline &decline) {
    note(decline);
  }
}

void Translator::plantExit() {
  auto *const isDue = +[]() -> int64_t {
    // Scattered, so that no loop falls in step with it.
    static std::minstd_rand draws;
    return draws() % 8 == 0;
  };
  require(out.apply(graph::Op::Equal, {callHelper(DType::I64, isDue, {}), out.integer(0)}));
}

/// False if the path ends here.
bool Translator::arrive() {
  const Frames::Level &here = level();
  const bool isBetweenStatements = std::exchange(path.endsStatement, false);
  if (path.isLeaving || !here.flow->contains(here.index)) return leave(), false;
  if (!here.flow->merges(here.index) && !(path.wantsMerge && isBetweenStatements)) return true;
  if (runsStraightOn()) return true;
  merge();
  return false;
}

void Translator::note(const Decline &decline) {
  if (!path.snapshot) path.snapshot = std::make_shared<Path::Snapshot>(path);
  out.jump(sideExit());
  if (llvm::none_of(declined, [&](auto &other) { return other.instruction == &instruction(); }))
    declined.push_back({share(level().code), &instruction(), decline.reason, decline.lacksProfile});
}

void Translator::fork(Id condition, llvm::function_ref<void()> prepare) {
  // The two paths may differ in what they do with an array.
  for (Value &value : path.slots) value.temporaryOf = -1;
  const Label rest = out.newLabel();
  out.jumpIf(out.negation(condition), rest);
  Path original = path;
  Writer::Numbering numbering = out.numbering;
  try {
    prepare();
    const Label label = out.newLabel();
    out.jump(label);
    pending.push_back({label, std::move(path), std::move(out.numbering)});
  } catch (const Decline &decline) {
    note(decline);
  }
  path = std::move(original);
  out.numbering = std::move(numbering);
  out.place(rest);
}

int64_t Translator::fuelOfInstruction() {
  constexpr int64_t ofCall = 16, ofNumPysNumber = 16, ofElement = 30;
  const Op op = instruction().op;
  if (op == Op::Call) return ofCall;
  if ((op == Op::GetItem || op == Op::SetItem) && peekLazily(2).is(Kind::Array)) return ofElement;
  const auto results = observed().results;
  return !results.empty() && results[0]->is(Kind::Number) && results[0]->mayBeNumPy()
             ? ofNumPysNumber
             : 1;
}

void Translator::jumpTo(int target) {
  path.hasLooped = target <= level().index;
  level().index = target;
  path.hasArrived = false;
}

void Translator::leave() {
  beginEffect();
  writeExit(path, true);
}

int Translator::addExit(const Frames &frames, bool isOrderly) {
  ExitPoint &exit = code->exits.emplace_back(ExitPoint{.isOrderly = isOrderly});
  for (const Frames::Level &each : frames.levels) {
    if (!exit.levels.empty()) exit.levels.back().endCell = each.firstSlot;
    exit.levels.push_back({{.index = each.index, .continuation = Continuation::Result},
                           &each.flow->code.instructions[each.index],
                           each.function,
                           each.firstSlot,
                           static_cast<int>(frames.slots.size())});
  }
  return static_cast<int>(code->exits.size()) - 1;
}

void Translator::writeExit(Frames frames, bool isOrderly) {
  flush(frames);
  out.write(exitNumber, out.integer(Run::leaveBy(addExit(frames, isOrderly))));
  out.jump(end);
}

Label Translator::sideExit() {
  Path::Snapshot &snapshot = *path.snapshot;
  if (!snapshot.label) {
    snapshot.label = out.newLabel();
    out.within(Writer::Exits, [&] {
      out.place(*snapshot.label);
      writeExit(snapshot.frames, false);
    });
  }
  return *snapshot.label;
}

void Translator::mustBeFinite(Id value, llvm::ArrayRef<Id> passedOn) {
  llvm::erase_if(path.unchecked, [&](Id id) { return llvm::is_contained(passedOn, id); });
  path.unchecked.push_back(value);
}

void Translator::beginEffect() {
  // An expression must read its operands as they are now.
  for (Value &value : path.slots) materialize(value);
  writeDueChecks();
  path.snapshot = nullptr;
}

void Translator::writeDueChecks() {
  for (Id value : std::exchange(path.unchecked, {})) require(out.apply(graph::Op::IsFinite, value));
  for (auto [value, condition] : std::exchange(path.unproven, {})) require(condition);
}

void Translator::growCells(Frames &frames) {
  frames.cells.resize(frames.slots.size());
  // A site may write its result above the stack.
  code->cellCount = std::max(code->cellCount, static_cast<int>(frames.slots.size()) + 1);
}

void Translator::flush(Frames &frames) {
  growCells(frames);
  for (auto [slot, value] : llvm::enumerate(frames.slots))
    if (value.type)
      writeCell(static_cast<int>(slot), value, std::exchange(frames.cells[slot], value));
}

} // namespace sot::loops
