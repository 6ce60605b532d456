// One run of the program of a segment whose guards hold.
#include "opcode/replay/replay.h"

#include "opcode/cpython/fault.h"
#include "opcode/native/data_flow.h"
#include "opcode/native/planner.h"
#include "opcode/native/region.h"
#include "opcode/native/verification.h"
#include "opcode/replay/observer.h"
#include "opcode/segment/transaction.h"
#include "opcode/segment/warnings.h"
#include "opcode/tensors/elision.h"

namespace sot {

namespace {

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

/// Whether a step has made a register's tensor since the exit that `user` would take if it raised.
bool isMadeSinceExit(uint32_t index, const Step &user, llvm::ArrayRef<Step> steps) {
  for (const Step &step : llvm::reverse(steps.take_front(&user - steps.data()))) {
    if (step.exitBefore != user.exitBefore) break;
    if (step.result.target == static_cast<int>(index)) return true;
  }
  return false;
}

/// As `runStep`, but one of NumPy's operators may put its result into an operand that it releases.
StepStatus runEliding(const Step &step, llvm::ArrayRef<Step> steps, Registers &registers) {
  for (const Operand &operand : step.arguments) {
    if (operand.kind != Operand::Register || !isLargeTemporary(peek(operand, registers)) ||
        !llvm::is_contained(step.releases, operand.index) || !mayElide(step.callable) ||
        !isMadeSinceExit(operand.index, step, steps))
      continue;
    OwnedList values;
    for (const Operand &argument : step.arguments) values.add(evaluate(argument, registers));
    const auto elision = findElision(step.callable, values, peek(operand, registers));
    if (!elision) break;
    const Object result = Object::steal(tryCall(elision->ufunc, {elision->arguments}));
    if (!result) return StepStatus::Raised;
    return step.result.metBy(result, registers) ? StepStatus::Done : StepStatus::Unexpected;
  }
  return runStep(step, registers);
}

/// CPython raises nothing between the last effect of an `__enter__` and the block that undoes it.
bool mayBeCaughtAfter(const Step &step) {
  return step.location.handler && step.location.code->co_name != SOT_NAME("__enter__");
}

/// One run of a segment's program, piece by piece: a region, a backend's partition, or a step.
class Run {
public:
  Run(Segment &segment, Registers &registers, llvm::ArrayRef<Reread> rereads, uint64_t switches,
      Feedback &feedback)
      : transaction(segment, registers, rereads, switches), feedback(feedback), segment(segment),
        steps(segment.steps), registers(registers) {
    if (segment.plan) regions = segment.plan->regions;
  }

  /// Performs the stores that come before all steps, and then compiles. Gives an exit if the run
  /// must end there.
  [[gnu::noinline]] std::optional<ExitTaken> storeAndCompile() {
    if (!transaction.holds(-1, 0)) return inConflict(restart);
    transaction.commit(steps[0].exitBefore);
    try {
      compile(segment);
    } catch (const PythonError &) {
      return interrupted(steps[0].exitBefore, steps[0]);
    } catch (const std::exception &fault) {
      reportFault(fault.what());
    }
    transaction.noteForeignCode();
    if (segment.plan) regions = segment.plan->regions;
    return std::nullopt;
  }

  /// Inlined, so that the copy which reports nothing has no tests for that.
  [[gnu::always_inline]] ExitTaken toEnd(const Profiler::Run *reported = nullptr) {
    if (transaction.committedExit() == restart && !transaction.holds(-1, 0))
      return inConflict(restart);
    while (position < steps.size()) {
      const Step &next = steps[position];
      transaction.commit(next.exitBefore);
      if (position > 0 && isInterrupted(next)) return interrupted(next.exitBefore, next);
      const size_t begin = position;
      if (!regions.empty() && regions.front().begin == position) {
        Region &region = regions.front();
        regions = regions.drop_front();
        lapping = &region;
        lap = region.race.startLap();
        if (lap.isOurs) {
          if (reported) [[unlikely]]
            reported->runsRegion(region);
          if (!tryRegion(region)) return std::move(taken);
          if (lap.timedFor) [[unlikely]]
            endLap();
          if (position > begin) continue;
        }
      }
      if (reported) [[unlikely]]
        reported->runsStep(position);
      if (!tryStep()) return std::move(taken);
      if (lap.timedFor && position == lapping->end) [[unlikely]]
        endLap();
    }
    // A backend leaves the symbols that only it uses unset.
    if (!segment.hints.empty() && !segment.externalBackend)
      segment.latest.assign(registers.symbols.begin(), registers.symbols.end());
    return {exitAt(segment, position), segment.exits.back().kind};
  }

  /// No step from here on reads a tensor's values, and neither does the caller.
  size_t readUntil = SIZE_MAX;
  Transaction transaction;
  ErrorScope floatErrors; ///< It must stop before the last exit, which may set the state itself.

private:
  /// These give false once they have set `taken`.
  bool end(ExitTaken reached) {
    taken = std::move(reached);
    return false;
  }

  /// The lap counts only if it has reached the region's end.
  [[gnu::noinline]] void endLap() {
    if (position == lapping->end) lap.finish(lapping->code->work(registers.symbols));
    lap = {};
  }

  bool isSignalled() const {
    return signalsPending() && transaction.committedExit() >= signalsWaitFor;
  }

  /// Runs the handlers of pending signals, as if from a step's line. True if one has raised.
  bool isInterrupted(const Step &during) {
    if (!during.location.code || !isSignalled()) [[likely]]
      return false;
    floatErrors.stop();
    transaction.noteForeignCode();
    const Object shadow = makeShadowFrame(during.location.code, own(PyDict_New()));
    const ShadowScope scope(shadow, during.instruction);
    return !runSignalHandlers();
  }

  /// The exception belongs in the `try` or `with` around `during`.
  static ExitTaken interrupted(int exit, const Step &during) {
    return {exit, Exit::Throw, takeException(), during.location.handler};
  }

  /// The step in which eager code would be when it has done half the work of these.
  const Step &middleOf(size_t begin, size_t end) const {
    auto work = [&](const Step &step) {
      return step.location.code ? 1 + elementsTouchedBy(step, segment, registers.symbols) : 0;
    };
    int64_t left = 0;
    for (const Step &step : steps.slice(begin, end - begin)) left += work(step);
    for (left = (left + 1) / 2; (left -= work(steps[begin])) > 0;) ++begin;
    return steps[begin];
  }

  /// If this recurs, the next recording ends before the read, so that no step can outdate it.
  [[gnu::noinline]] ExitTaken inConflict(int exit) {
    const auto earlier = llvm::reverse(steps.take_front(transaction.conflict()));
    const auto call = llvm::find_if(earlier, [](const Step &step) { return step.location.code; });
    ++segment.conflicts;
    if (keepsConflicting(segment) && call != earlier.end()) {
      segment.retired = feedback.markContested(call->point);
      segment.failures += !segment.retired;
    }
    return {exit, exit == restart ? Exit::Cut : segment.exits[exit].kind, {}, nullptr, true};
  }

  /// Ends the piece that began at `begin`, while the exits around it can still be taken. After a
  /// conflict the program goes on from `resumed`.
  [[gnu::always_inline]] bool finishPiece(size_t begin, int resumed) {
    const bool isPlain =
        segment.rereads.empty() && steps[begin].exitBefore == steps[position - 1].exitBefore;
    return (isPlain && !signalsPending()) || finishSharedPiece(begin, resumed);
  }

  bool finishSharedPiece(size_t begin, int resumed) {
    if (position == steps.size()) floatErrors.stop();
    const int before = steps[begin].exitBefore;
    const bool passedStores =
        firstStoringExit(segment, before, steps[position - 1].exitBefore) != noExit;
    if (isSignalled() && resumed == before && !passedStores) {
      if (const Step &middle = middleOf(begin, position); isInterrupted(middle))
        return end(interrupted(before, middle));
    } else if (isSignalled() && mayBeCaughtAfter(steps[position - 1]) &&
               (resumed == exitInside(segment, position) ||
                std::ranges::binary_search(segment.tryEnds, position)) &&
               transaction.holds(static_cast<int64_t>(begin), static_cast<int64_t>(position))) {
      transaction.commit(resumed = exitInside(segment, position));
      if (const Step &last = steps[position - 1]; isInterrupted(last))
        return end(interrupted(resumed, last));
    }
    if (!transaction.holds(static_cast<int64_t>(begin), static_cast<int64_t>(position)))
      return end(inConflict(resumed));
    if (passedStores) transaction.commit(exitAt(segment, position));
    return true;
  }

  void release(llvm::ArrayRef<uint32_t> indices) {
    for (uint32_t index : indices) registers.values[index] = {};
  }

  /// Leaves the position as it is if the steps must run instead.
  [[gnu::always_inline]] bool tryRegion(Region &region) {
    constexpr int mostAttempts = 3;
    const Step &first = steps[region.begin];
    const bool atomic = region.atomic;
    // PyTorch and Paddle let other threads in while they make a view, after the code has written.
    if (atomic && region.writes && !region.views.empty() && region.framework->exchangeTable &&
        hasOtherThreads())
      return true;
    auto mayStart = [&] {
      if (region.writes) transaction.notePiece();
      return transaction.holds(static_cast<int64_t>(region.begin) - atomic,
                               static_cast<int64_t>(region.end));
    };
    try {
      floatErrors.applySettings(*region.framework, region.errorSettings);
      if (settings.verifiesRegions) [[unlikely]]
        return verifyRegion(segment, region, registers) ||
               end({first.exitBefore, Exit::Throw, takeException()});
      for (int attempt = 1;; ++attempt) {
        const RegionStatus status = runRegion(region, registers, mayStart, region.end >= readUntil);
        if (status == RegionStatus::Done) break;
        if (status == RegionStatus::Refused) {
          region.failedLaunch ? noteFailure(segment, region)
                              : noteMisfit(segment, region, registers.symbols);
          return true;
        }
        // Eager code would have made the region's first store by now, and a handler may undo it.
        const int storing =
            firstStoringExit(segment, first.exitBefore, steps[region.end - 1].exitBefore);
        if (storing != noExit) {
          signalsWaitFor = storing;
          return true;
        }
        if (const Step &middle = middleOf(region.begin, region.end); isInterrupted(middle))
          return end(interrupted(first.exitBefore, middle));
        if (attempt == mostAttempts) return true;
      }
    } catch (const PythonError &) {
      end(interrupted(first.exitBefore, first));
      // The way to the handler must not repeat a write.
      if (region.writes) taken.handler = nullptr;
      return false;
    }
    position = region.end;
    transaction.notePiece();
    if (!finishPiece(region.begin, region.writes ? exitAt(segment, position) : first.exitBefore))
      return false;
    release(region.releases);
    if (atomic && position < steps.size() && hasOtherThreads()) {
      transaction.commit(exitAt(segment, position));
      yieldToThreads();
    }
    return true;
  }

  StepStatus call(const Step &step) {
    if (!step.location.code) return runStep(step, registers);
    floatErrors.prepareFor(step);
    const ShadowScope scope(step.issuesWarnings() ? step.shadow : frameThatStopsWarnings(),
                            step.issuesWarnings() ? step.instruction : nullptr);
    return step.releases.empty() ? runStep(step, registers) : runEliding(step, steps, registers);
  }

  ExitTaken afterException(const Step &step) {
    if (step.hasOwnExit) return {step.exitBefore, Exit::Throw, takeException()};
    // NumPy's floating-point warnings come and go with the data, so only a lasting one counts.
    constexpr int64_t toleratedFailures = 6;
    const bool keepsWarning = PyErr_ExceptionMatches(PyExc_FloatingPointError) &&
                              segment.failures >= toleratedFailures &&
                              4 * segment.failures > segment.runs;
    if (isStoppedWarning() || keepsWarning)
      segment.retired |= feedback.warningSteps.insert(step.point).second;
    else if (isInterruption())
      return interrupted(step.exitBefore, step);
    // Python runs the step again, so that its exception or warning arises in the real place.
    PyErr_Clear();
    return {step.exitBefore, Exit::Deoptimize};
  }

  /// A check that hangs on a random number would go on failing.
  [[gnu::noinline]] void blameDraws(llvm::ArrayRef<Step> done) {
    for (const Step &step : done)
      if (step.draws &&
          llvm::is_contained({ValueCheck::Type, ValueCheck::Integer}, step.result.kind)) {
        feedback.decisiveDraws.insert(step.instruction);
        segment.retired = true;
      }
  }

  bool tryStep() {
    const size_t begin = position;
    const Step &step = steps[position];
    int resumed = step.irreversible ? step.exitAfter : step.exitBefore;
    if (segment.externalBackend && segment.externalBackend->run(segment, position, registers)) {
      if (llvm::any_of(steps.slice(begin, position - begin), std::mem_fn(&Step::irreversible)))
        resumed = exitAt(segment, position);
    } else {
      if (segment.externalBackend && PyErr_Occurred())
        return end({step.exitBefore, Exit::Throw, takeException()});
      ++position;
      StepStatus status = call(step);
      if (status == StepStatus::Done && step.writes && resized(step, segment, registers))
        status = StepStatus::Unexpected;
      if (status == StepStatus::Raised) return end(afterException(step));
      if (status == StepStatus::Unexpected) {
        if (step.guessesSizes) {
          feedback.looseResults.insert(step.point);
          segment.retired = true;
        } else {
          blameDraws(steps.take_front(position));
        }
        return end({resumed});
      }
    }
    transaction.notePiece(&step);
    if (!finishPiece(begin, resumed)) return false;
    for (const Step &done : steps.slice(begin, position - begin)) release(done.releases);
    return true;
  }

  Feedback &feedback;
  Segment &segment;
  llvm::ArrayRef<Step> steps;
  Registers &registers;
  llvm::MutableArrayRef<Region> regions;
  size_t position = 0;
  int signalsWaitFor = restart;    ///< The exit that must be committed before a handler runs.
  const Region *lapping = nullptr; ///< The latest region, whose code or steps run `lap`.
  Race::Lap lap;
  ExitTaken taken;
};

[[gnu::noinline]] ExitTaken runProfiled(Profiler &timing, Run &run, const Segment &segment,
                                        const Registers &registers) {
  const std::unique_ptr<Profiler::Run> reported = timing.replays(segment, registers);
  ExitTaken taken = run.toEnd(reported.get());
  if (taken.didNothing())
    timing.begin(Part::Guards);
  else
    reported->ends(registers);
  return taken;
}

} // namespace

ExitTaken runSegment(Segment &segment, Registers &registers, uint64_t switches, Feedback &feedback,
                     bool compiles) {
  if (mostlyFails(segment)) return {restart, Exit::Fallback};
  Run run(segment, registers, segment.rereads, switches, feedback);
  if (compiles) [[unlikely]]
    if (std::optional<ExitTaken> early = run.storeAndCompile()) return std::move(*early);
  Profiler *timing = profiler();
  ExitTaken taken = timing ? runProfiled(*timing, run, segment, registers) : run.toEnd();
  run.floatErrors.stop();
  run.transaction.commit(taken.exit);
  return taken;
}

ExitTaken runUnshared(Segment &segment, Registers &registers, Feedback &feedback,
                      bool needsOnlyNodes) {
  Run run(segment, registers, {}, 0, feedback);
  if (needsOnlyNodes)
    run.readUntil = segment.steps.rend() - llvm::find_if(llvm::reverse(segment.steps), computes);
  ExitTaken taken;
  if (Profiler *timing = profiler())
    timing->during(Part::Guards, [&] { taken = runProfiled(*timing, run, segment, registers); });
  else
    taken = run.toEnd();
  run.floatErrors.stop();
  return taken;
}

} // namespace sot
