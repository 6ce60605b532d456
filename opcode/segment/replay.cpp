#include "opcode/segment/replay.h"

#include "opcode/export/handover.h"
#include "opcode/fault.h"
#include "opcode/native/planner.h"
#include "opcode/native/region.h"
#include "opcode/native/verification.h"
#include "opcode/report/log.h"
#include "opcode/report/reporter.h"
#include "opcode/segment/claims.h"

namespace sot {

namespace {

/// Makes NumPy raise where it would warn. The step is then run again by Python, and the warning
/// comes once, from the user's own line.
class WarningsRaise {
public:
  WarningsRaise() = default;
  WarningsRaise(const WarningsRaise &) = delete;
  WarningsRaise &operator=(const WarningsRaise &) = delete;
  ~WarningsRaise() { stop(); }

  void prepareFor(const Step &step) {
    // What a writer has written cannot be run again.
    if (step.irreversible) return stop();
    if (token || step.kind != Step::Tensor || !step.framework->errorVariable) return;
    if (ErrorState state = errorState(*step.framework); state.traps) {
      variable = step.framework->errorVariable;
      token = own(PyContextVar_Set(variable, state.raising));
    }
  }

private:
  void stop() {
    if (!token) return;
    SavedError saved;
    PyContextVar_Reset(variable, std::exchange(token, {}));
  }

  PyObject *variable = nullptr;
  Object token;
};

/// Long register files hand their memory on, so that a steady call allocates none.
class RecycledRegisters : public Registers {
public:
  explicit RecycledRegisters(const Segment *first)
      : isLong(first && (first->layouts.size() > values.capacity() ||
                         first->hints.size() > symbols.capacity())) {
    if (isLong) Registers::operator=(std::move(spare()));
  }
  RecycledRegisters(const RecycledRegisters &) = delete;
  RecycledRegisters &operator=(const RecycledRegisters &) = delete;
  ~RecycledRegisters() {
    if (!isLong) return;
    // This may run finalisers, which may replay, so it comes first.
    values.clear();
    symbols.clear();
    spare() = std::move(*this);
  }

private:
  /// Guarded by the GIL. It is never destroyed, since other threads may outlive `main`.
  static Registers &spare() {
    static auto *const registers = new Registers;
    return *registers;
  }

  bool isLong;
};

struct Ending {
  int exit = restart;
  Exit::Kind kind = Exit::Cut;
  Object exception;
  const Instruction *handler = nullptr;
};

Ending interruptedAt(const Step &step) {
  return {step.exitBefore, Exit::Throw, takeException(), step.location.handler};
}

/// Runs the handlers of pending signals. True if one has raised.
bool isInterrupted(const Segment &segment) {
  if (segment.written.empty()) return PyErr_CheckSignals() < 0;
  // The exit could overwrite what a handler stores, so only Ctrl-C is worth that risk.
  return PyOS_InterruptOccurred() &&
         !Object::steal(tryCall(SOT_IMPORT("sot._engine", "handle_ctrl_c"), {}));
}

bool isRepeatable(const Segment &segment) {
  return segment.steps.empty() ||
         (segment.steps.back().exitBefore == restart && !segment.steps.back().irreversible);
}

Ending afterException(const Step &step) {
  if (step.writesOutside) return {step.exitBefore, Exit::Throw, takeException()};
  if (isInterruption()) return interruptedAt(step);
  // Python runs the step again, so that its exception or warning arises in the real place.
  PyErr_Clear();
  return {step.exitBefore, Exit::HandBack};
}

/// Except in NumPy, a call gives its `out` other sizes if the result does not fit.
bool resized(const Step &step, const Segment &segment, const Registers &registers) {
  TensorView view;
  auto hasSize = [&](const Extent &size, int64_t actual) {
    return size.value.evaluate(registers.symbols) == actual;
  };
  return step.framework->exchangeTable && llvm::any_of(step.written, [&](uint32_t index) {
           const Layout &layout = *segment.layouts[index];
           return !readStorage(*layout.framework, registers.values[index], view) ||
                  !std::ranges::equal(layout.sizes, view.sizes, hasSize);
         });
}

/// Inlined, so that the copy which reports nothing has no tests for that.
[[gnu::always_inline]] inline Ending runProgram(Entry &entry, Segment &segment,
                                                Registers &registers,
                                                const Reporter::Run *reported = nullptr) {
  llvm::MutableArrayRef<Region> regions;
  if (segment.plan) regions = segment.plan->regions;
  WarningsRaise warnings;
  for (size_t position = 0; position < segment.steps.size();) {
    if (const Step &next = segment.steps[position];
        position > 0 && next.location.code && isInterrupted(segment))
      return interruptedAt(next);
    if (!regions.empty() && regions.front().begin == position) {
      Region &region = regions.front();
      regions = regions.drop_front();
      if (reported) [[unlikely]]
        reported->runsRegion(region);
      try {
        if (settings.verifiesRegions) [[unlikely]] {
          if (!verifyRegion(segment, region, registers))
            return {segment.steps[position].exitBefore, Exit::Throw, takeException()};
        } else if (runRegion(region, registers)) {
          position = region.end;
          continue;
        }
      } catch (const PythonError &) {
        Ending ending = interruptedAt(segment.steps[position]);
        // The way to the handler must not repeat a write.
        if (region.writes) ending.handler = nullptr;
        return ending;
      }
    }
    if (reported) [[unlikely]]
      reported->runsStep(position);
    if (segment.handover) {
      if (segment.handover->run(segment, position, registers)) continue;
      if (PyErr_Occurred())
        return {segment.steps[position].exitBefore, Exit::Throw, takeException()};
    }
    const Step &step = segment.steps[position++];
    warnings.prepareFor(step);
    StepStatus status = runStep(step, registers);
    if (status == StepStatus::Done && step.writes && resized(step, segment, registers))
      status = StepStatus::Unexpected;
    if (status == StepStatus::Raised) return afterException(step);
    if (status == StepStatus::Unexpected) {
      if (step.guessesSizes) {
        entry.looseResults.insert(step.point);
        segment.retired = true;
      }
      return {step.irreversible ? step.exitAfter : step.exitBefore};
    }
    for (uint32_t index : step.releases) registers.values[index] = {};
  }
  // Most of the work was inside a `try` that the exit has left.
  if (!segment.steps.empty())
    if (const Step &middle = segment.steps[segment.steps.size() / 2];
        middle.location.handler && isRepeatable(segment) && isInterrupted(segment))
      return interruptedAt(middle);
  // A backend leaves the symbols that only it uses unset.
  if (!segment.hints.empty() && !segment.handover)
    segment.latest.assign(registers.symbols.begin(), registers.symbols.end());
  return {static_cast<int>(segment.exits.size()) - 1, segment.exits.back().kind};
}

[[gnu::noinline]] Ending runAndReport(Reporter &reporting, Entry &entry, Segment &segment,
                                      Registers &registers) {
  const Reporter::Run run(reporting, entry, segment, registers);
  Ending ending = runProgram(entry, segment, registers, &run);
  if (ending.exit == restart && ending.kind == Exit::Cut)
    reporting.checksGuards();
  else
    run.ends(registers);
  return ending;
}

/// A segment that mostly fails only does its work twice. Skipped runs count too, so it is retried.
bool mostlyFails(const Segment &segment) {
  constexpr int64_t tolerated = 16;
  return segment.failures > tolerated && segment.failures * 2 > segment.runs;
}

ObjectList writtenBy(const Segment &segment, const Registers &registers) {
  ObjectList objects;
  for (const Operand &operand : segment.written) objects.push_back(peek(operand, registers));
  return objects;
}

/// Claims what the segment writes. If other threads have run since its guards did, they run again.
bool takeTurn(Claim &claim, const Segment &segment, const EntryState &state, Registers &registers,
              bool stale) {
  const ObjectList objects = writtenBy(segment, registers);
  if (!claim.acquire(objects) && !stale) return true;
  return checkGuards(segment.guards, 0, state, registers) == segment.guards.size() &&
         writtenBy(segment, registers) == objects;
}

/// False if the segment turned out not to apply, and has done nothing.
bool runSegment(Entry &entry, Segment &segment, Registers &registers, const Claim &claim,
                Replay &outcome) {
  Reporter *reporting = reporter();
  Ending ending = mostlyFails(segment) ? Ending{restart, Exit::Fallback}
                  : reporting          ? runAndReport(*reporting, entry, segment, registers)
                                       : runProgram(entry, segment, registers);
  ++segment.runs;
  if (ending.exit == restart && ending.kind == Exit::Cut) return false;
  // What the guards read has been written since, and the exit would undo that.
  if (claim.wasOvertaken() && ending.kind != Exit::Throw && isRepeatable(segment))
    ending = {restart, Exit::HandBack};
  const bool ordinary = ending.exit + 1 == std::ssize(segment.exits);
  if (!ordinary && ending.kind != Exit::Cut && ending.kind != Exit::Fallback) ++segment.failures;
  outcome.segment = &segment;
  outcome.departure.kind = ending.kind;
  outcome.departure.value = std::move(ending.exception);
  outcome.departure.handler = ending.handler;
  if (ending.exit != restart) takeExit(segment.exits[ending.exit], registers, outcome.departure);
  if (logs(LogLevel::Cache)) [[unlikely]]
    logHit(entry, segment);
  return true;
}

} // namespace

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

void replay(Entry &entry, const EntryState &state, bool native, Replay &outcome) {
  if (Reporter *reporting = reporter()) reporting->checksGuards();
  RecycledRegisters registers(entry.first);
  size_t passed = 0;    // How many of the next segment's guards are known to hold.
  bool failing = false; // Whether the one after those is known to fail.
  for (Segment *segment = entry.first; segment;) {
    const bool fitsOptions = !segment->plan || segment->plan->narrowed == settings.narrowsFloats;
    if (!failing && !segment->retired && fitsOptions) {
      makeRoom(registers, *segment);
      passed = checkGuards(segment->guards, passed, state, registers);
      failing = passed < segment->guards.size();
      if (!failing) {
        const bool plans = native && !segment->planned && segment->runs >= segment->plansFrom;
        if (plans) plan(*segment);
        Claim claim;
        if (!segment->written.empty() && !takeTurn(claim, *segment, state, registers, plans)) {
          segment = entry.first;
          passed = 0;
          continue;
        }
        if (runSegment(entry, *segment, registers, claim, outcome)) return;
        passed = 0; // The program has released registers.
      }
    }
    if (segment->sharedWithNext <= passed) {
      passed = segment->sharedWithNext;
      failing = false;
    }
    segment = segment->next;
  }
}

} // namespace sot
