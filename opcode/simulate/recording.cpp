// Beginning and ending recordings: exits, breaks, and the budgets that bound them.
#include "opcode/simulate/simulator.h"

#include "opcode/cpython/activity.h"
#include "opcode/cpython/objects.h"
#include "opcode/export/external_backend.h"
#include "opcode/export/publish.h"
#include "opcode/record/exit_writer.h"
#include "opcode/replay/psdb.h"
#include "opcode/report/log.h"
#include "opcode/report/reporter.h"
#include "opcode/segment/miss.h"

#include <fmt/format.h>

namespace sot {

namespace {

constexpr int mostRecordings = 64;  ///< From one starting place.
constexpr int mostIterations = 128; ///< Before a loop in a long segment is cut.
/// Before one without tensor work falls back. A deep model has a few such loops over its layers.
constexpr int mostIdleIterations = 512;
constexpr size_t longSegmentSteps = 1024;
constexpr int64_t longSegmentInstructions = 20'000;
constexpr size_t mostSteps = 20'000;
constexpr int64_t mostInstructions = 2'000'000;
constexpr int64_t mostIdleInstructions = 100'000; ///< Between two tensor calls.
/// Each write has an exit that describes all live objects, so this grows with their product.
constexpr int64_t mostExitOperands = 8'000'000;

/// Whether a loop has a way out other than the end of its iterable.
bool canBeLeftEarly(const DecodedCode &code, const Instruction &jump) {
  const auto end = static_cast<int>(&jump - code.instructions.data());
  return jump.op != Op::Jump ||
         llvm::any_of(llvm::ArrayRef(code.instructions).slice(jump.target, end - jump.target),
                      [&](const Instruction &inner) {
                        return inner.op == Op::Return ||
                               (inner.op != Op::ForIter && inner.target > end);
                      });
}

} // namespace

bool Simulator::beginRecording(Activation &activation, Entry &entry, const EntryState &state) {
  if (logs(LogLevel::Cache)) logMiss(activation);
  entry.dropExpired();
  if (entry.recordings >= mostRecordings) return false;
  if (Reporter *reporting = reporter()) reporting->begin({Part::Translation});
  ++entry.recordings;
  servedFromCache = false;
  if (entry.first) report(Event::Retranslation, {Category::GuardFailed, explainMiss(entry, state)});

  record = std::make_unique<Recorder>(&entry);
  record->tensors.declared = declared;
  record->trace.allowsSymbols = settings.allowDynamicShape;
  first = &activation;
  point = instructionCount = instructionsAtTensorCall = deepest = activation.iterations = 0;
  startPoint = raisePoint = nextPoint(activation);
  endsAfterStep = false;
  snapshotsFrom = 0;
  switches = threadSwitches();
  listen(this);

  Frame frame = activation.frame;
  watchSlots(activation);
  heap().readFunction(frame.function());
  heap().enterFunction(frame.function());
  activation.untouched.clear();
  activation.untouched.resize(activation.code.localCount, true);
  for (int slot = activation.code.localCount; slot < frame.slotCount(); ++slot) {
    frame.exchangeSlot(slot, heap().readSlot(slot, frame.slot(slot)));
    activation.initialStack.push_back(share(frame.slot(slot)));
  }
  return true;
}

uint64_t Simulator::nextPoint(const Activation &activation) const {
  const uint64_t mixed =
      (point ^ reinterpret_cast<uintptr_t>(&activation.instruction())) * 0x9E3779B97F4A7C15;
  return (mixed ^ mixed >> 32) >> 1;
}

/// Runs before each instruction that is recorded.
Simulator::Flow Simulator::observe(Activation &activation) {
  record->trace.limit = nullptr;
  if (abandonIfUseless()) return Flow::Next;
  if (const std::optional<Reason> reason = record->trace.abortReason) {
    advance();
    breakHere(*reason);
    return Flow::Next;
  }
  if (!activation.opaque) heap().settleWrites();
  activation.point = point = nextPoint(activation);
  activation.progressAtStart = progress;
  if (!activation.opaque && record->trace.needsExit()) snapshot();
  if (!recording()) return Flow::Next;
  if (!activation.opaque && record->trace.entry->breakPoints.contains(point)) {
    breakQuietly();
    return Flow::Next;
  }
  if (!activation.opaque && record->handlerDepth == 0 && (hasLostFragile() || endsAfterStep)) {
    endRecording(Exit::Cut);
    return Flow::Again;
  }
  const Options &options = translation.options;
  if (options.exitPeriod && instructionCount >= options.exitPeriod && !activation.opaque &&
      record->handlerDepth == 0) {
    if (options.forcedExit == Exit::Throw)
      throw std::logic_error(fmt::format("one forced at {}", instructionCount));
    endRecording(options.forcedExit);
    return options.forcedExit == Exit::Deoptimize ? Flow::Deoptimize : Flow::Next;
  }
  if (!activation.opaque && record->handlerDepth == 0 &&
      record->trace.exitOperands > mostExitOperands) {
    endRecording(Exit::Cut);
    return Flow::Next;
  }
  if (const std::optional<Reason> reason = exceededBudget(); reason && !activation.opaque)
    return fallBack(*reason);
  if (logs(LogLevel::Opcodes)) logOpcode(activation);
  tick();
  return Flow::Next;
}

std::optional<Reason> Simulator::exceededBudget() const {
  if (instructionCount > mostInstructions)
    return Reason{Category::Limit, "a segment has over 2,000,000 instructions"};
  if (record->trace.stepCount() > 2 * mostSteps)
    return Reason{Category::Limit, "a segment has over 40,000 steps"};
  if (instructionCount - instructionsAtTensorCall > mostIdleInstructions && !settings.translateAll)
    return Reason{Category::NoGain, "100,000 instructions in a row have no tensor work"};
  return std::nullopt;
}

void Simulator::tick() {
  if (!recording()) return;
  if (const std::optional<Reason> reason = exceededBudget())
    breakHere({Category::Limit, reason->detail});
  ++instructionCount;
}

/// Unrolls a loop up to a budget. After that its body becomes a segment of its own.
Simulator::Flow Simulator::closeLoop(Activation &activation, const Instruction &jump) {
  Trace &trace = record->trace;
  if (activation.iterations++ == 0) activation.tensorCallsAtFirstIteration = trace.tensorCalls;
  if (activation.opaque) return Flow::Next;
  const bool isIdle =
      trace.tensorCalls == activation.tensorCallsAtFirstIteration && !settings.translateAll;
  const bool isLong =
      activation.iterations > (isIdle ? mostIdleIterations : mostIterations) &&
      (trace.stepCount() > longSegmentSteps || instructionCount > longSegmentInstructions);
  if (!isLong && trace.stepCount() <= mostSteps && !translation.cache.cutLoops.contains(&jump)) {
    // If a flag ends the loop, a replay goes back to its latest exit, which should be a recent one.
    constexpr int64_t stepsPerExit = 16;
    activation.progressAtStart = progress;
    const Step *latest = trace.latestCall();
    if (trace.stepsSinceExit() >= stepsPerExit && canBeLeftEarly(activation.code, jump) && latest &&
        !(latest->result.layout && latest->result.layout->signature.needsGradient))
      trySnapshot(true);
    return Flow::Next;
  }

  activation.progressAtStart = progress;
  if (isLong && isIdle)
    return fallBack({Category::NoGain, "a loop of over 512 iterations has no tensor work"});
  translation.cache.cutLoops.insert(&jump);
  endRecording(Exit::Cut);
  return Flow::Next;
}

uint64_t Simulator::resumablePoint() const {
  const Activation *activation = top;
  while (activation->opaque) activation = activation->caller;
  return activation->point;
}

bool Simulator::hasMissedHere() { return !record->trace.entry->missedPoints.insert(point).second; }

Object Simulator::made(Object object) {
  if (recording()) record->origins[object] = {resumablePoint()};
  return object;
}

/// Ends a recording that others have disturbed, and tells the next one where to end instead.
bool Simulator::abandonIfUseless() {
  Trace &trace = record->trace;
  if (std::exchange(switches, threadSwitches()) != threadSwitches()) heap().noteForeignCode();
  if (!trace.abandonment) return false;
  if (trace.abandonment == Trace::UsesPublished) {
    abandon(resumablePoint());
    return true;
  }
  if (const Step *call = trace.latestCall()) trace.entry->markContested(call->point);
  abandon(std::nullopt);
  return true;
}

/// If the state has no description, abandons the recording; the next one ends before the cause.
bool Simulator::addExit(llvm::function_ref<void()> write) {
  if (abandonIfUseless()) return false;
  if (const std::optional<Reason> reason = record->trace.abortReason) {
    report(Event::Break, *reason);
    abandon(resumablePoint());
    return false;
  }
  std::optional<Reason> reason =
      Reason{Category::Exception, "the segment ends while an exception is being handled"};
  uint64_t cause = raisePoint;
  if (record->handlerDepth == 0) {
    SavedError saved;
    try {
      write();
      // Describing a published object is no use of it.
      record->trace.abandonment.reset();
      return true;
    } catch (const ExitWriter::NoRecipe &failure) {
      reason = {Category::EscapingObject, describeObject(failure.object) + " outlives the segment"};
      if (failure.onlyMidway) reason.reset();
      auto origin = record->origins.find(failure.object);
      if (origin != record->origins.end())
        cause = origin->second.point;
      else if (!PyExceptionInstance_Check(failure.object))
        cause = startPoint;
    } catch (const PythonError &) {
      PyErr_Clear();
      reason = {Category::EscapingObject,
                "an object that outlives the segment cannot be described"};
      cause = startPoint;
    }
  }
  if (reason) report(Event::Break, *reason);
  abandon(cause);
  return false;
}

void Simulator::snapshot() {
  addExit([&] { ExitWriter(*record, false).before(Exit::Cut, *first, *top, false); });
}

void Simulator::trySnapshot(bool closesLoop) {
  constexpr size_t pauseAfterFailure = 16;
  Trace &trace = record->trace;
  if (!isClean() || record->handlerDepth > 0 || trace.stepCount() < snapshotsFrom) return;
  addExit([&] {
    try {
      ExitWriter(*record, false).before(Exit::Cut, *first, *top, closesLoop);
    } catch (const ExitWriter::NoRecipe &) {
      trace.limit = nullptr;
      snapshotsFrom = trace.stepCount() + pauseAfterFailure;
    }
  });
}

void Simulator::endRecording(Exit::Kind kind, PyObject *returned) {
  if (postponed) return abandon(std::nullopt);
  {
    const SavedError saved;
    heap().settleWrites();
    hasLostFragile();
    if (heap().wasDisturbed()) record->trace.abandonFor(Trace::Contested);
  }
  if (record->trace.needsExit() && kind != Exit::Return) snapshot();
  if (!recording() || !addExit([&] {
        ExitWriter writer(*record, true);
        if (kind == Exit::Return) return writer.returning(returned);
        writer.before(kind, *first, *top, false);
      }))
    return;
  SavedError saved;
  Trace &trace = record->trace;
  heap().finish();
  if (deepest > 0) trace.addGuard({Guard::Depth, {.index = static_cast<uint32_t>(deepest)}});
  std::unique_ptr<Segment> segment = trace.finish();
  segment->instructionCount = instructionCount;
  segment->code = first->frame.code();
  segment->position = trace.entry->position;
  if (translation.backend && segment->tensorCalls >= std::max<int64_t>(settings.minGraphSize, 1))
    segment->externalBackend =
        std::make_unique<ExternalBackend>(segment->pool.keep(translation.backend));
  if (Reporter *reporting = reporter())
    reporting->recorded(*trace.entry, *segment, record->tensors, *first);
  if (logs(LogLevel::Cache)) logRecorded(*trace.entry, *segment);
  publish(*segment, heap(), scalars());
  segment->pool.weaken();
  trace.entry->add(std::move(segment));
  ++translation.counts.translations;
  stopRecording();
}

void Simulator::abandon(std::optional<uint64_t> breakPoint) {
  if (!recording()) return;
  if (breakPoint) record->trace.entry->breakPoints.insert(*breakPoint);
  stopRecording();
}

void Simulator::stopRecording() {
  SavedError saved;
  translation.accountRecording(instructionCount);
  listen(nullptr);
  // From here on the program sees its own objects again. The instruction may still use the boxes.
  heap().unbox(retiredBoxes);
  for (Activation *activation = top; activation != first->caller; activation = activation->caller)
    for (int slot = 0; slot < activation->code.localCount; ++slot)
      if (PyObject *value = activation->frame.slot(slot);
          value && scalars().unboxed(value) != value)
        retiredBoxes.push_back(
            activation->frame.exchangeSlot(slot, share(scalars().unboxed(value))));
  if (result) result = share(scalars().unboxed(result));
  const std::vector<Object> stack = std::exchange(first->initialStack, {});
  first = nullptr;
  // Objects that only the recorder kept alive die here, and their finalisers find it gone.
  std::exchange(record, std::make_unique<Recorder>(nullptr));
  if (Reporter *reporting = reporter()) reporting->runsPython(top);
}

/// Ends a recording before the present instruction, or abandons it if no exit can stand there.
void Simulator::endHere(Exit::Kind kind) {
  if (!recording()) return;
  if (isClean())
    endRecording(kind);
  else
    abandon(resumablePoint());
}

void Simulator::breakQuietly() { endHere(Exit::Break); }

void Simulator::breakHere(const Reason &reason) {
  if (!recording()) return;
  report(Event::Break, reason);
  breakQuietly();
}

void Simulator::require(bool modelled, const char *operation, PyObject *object) {
  if (modelled || !recording()) return;
  breakHere({isTensor(object) ? Category::TensorData : Category::UnknownObject,
             fmt::format("{} {}", operation, describeObject(object))});
}

Simulator::Flow Simulator::deoptimize() {
  endHere(Exit::Deoptimize);
  servedFromCache = false;
  return Flow::Deoptimize;
}

Simulator::Flow Simulator::fallBack(const Reason &reason) {
  report(Event::Fallback, reason);
  endHere(Exit::Fallback);
  ++translation.counts.fallbacks;
  servedFromCache = false;
  return Flow::Deoptimize;
}

Event Simulator::eventHere(Event::Kind kind, const Reason &reason) const {
  Event event{kind, reason};
  for (const Activation *activation = top; activation; activation = activation->caller) {
    PyCodeObject *code = activation->frame.code();
    event.stack.push_back({share(code), activation->instruction().line});
  }
  std::ranges::reverse(event.stack);
  // At the entry of a module's `__call__`, the place that the user knows is its `forward`.
  if (!top->caller && top->index == 0 && top->code.localCount > 0 && top->frame.slot(0) &&
      frameworkDefining(top->frame.function()) &&
      _PyType_Lookup(Py_TYPE(top->frame.slot(0)), SOT_NAME("__call__")) == top->frame.function())
    if (PyCodeObject *code = subjectOf(top->frame.slot(0)))
      event.stack.push_back({share(code), code->co_firstlineno});
  return event;
}

void Simulator::report(Event::Kind kind, const Reason &reason) {
  Event event = eventHere(kind, reason);
  if (const char *limit = recording() ? std::exchange(record->trace.limit, nullptr) : nullptr)
    event.reason = {Category::Limit, fmt::format("{}; {}", reason.detail, limit)};
  translation.note(event, &top->instruction());
  if (!isError(event, translation)) return;

  // Nothing is kept, so that the next call raises as well.
  if (recording()) --record->trace.entry->recordings;
  abandon(std::nullopt);
  PyErr_Clear();
  strictError = errorOf(event);
  restoreException(strictError);
  throw PythonError{};
}

/// Remembers where an exception began. No exit can stand between there and the end of its handler.
void Simulator::noteRaise() {
  if (!recording()) return;
  if (!PyErr_ExceptionMatches(PyExc_Exception) && !PyErr_ExceptionMatches(PyExc_GeneratorExit))
    return abandon(std::nullopt);
  if (PyErr_ExceptionMatches(PyExc_RecursionError) || PyErr_ExceptionMatches(PyExc_MemoryError))
    return abandon(std::nullopt);
  Object exception = takeException();
  if (record->handlerDepth == 0 && !Object::steal(PyException_GetTraceback(exception)))
    raisePoint = resumablePoint();
  restoreException(std::move(exception));
}

void Simulator::noteEscape() { abandon(raisePoint); }

} // namespace sot
