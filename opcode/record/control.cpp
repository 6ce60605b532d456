#include "opcode/record/control.h"

#include "opcode/cpython/activity.h"
#include "opcode/cpython/settings.h"
#include "opcode/record/exit_writer.h"

#include <fmt/format.h>
#include <llvm/ADT/Hashing.h>

namespace sot {

namespace {

constexpr size_t mostSteps = 40'000;
constexpr int64_t mostInstructions = 2'000'000;
constexpr int64_t mostIdleInstructions = 100'000; ///< Between two tensor calls.
/// Each write has an exit that visits all live objects, so the time grows with their product.
constexpr int64_t mostExitOperands = 8'000'000;

} // namespace

void RecordingControl::begin(Feedback &feedback, const Terms &given, FrameListener &listener) {
  Activation &activation = *stack.top;
  terms = given;
  record = std::make_unique<Recorder>(&feedback);
  record->trace.allowsSymbols = settings.allowDynamicShape;
  first = &activation;
  point = instructionCount = instructionsAtTensorCall = deepest = activation.iterations = 0;
  startPoint = raisePoint = nextPoint(activation);
  endsAfterStep = false;
  unrollings.clear();
  snapshotsFrom = 0;
  switches = threadSwitches();
  listen(&listener);

  Frame frame = activation.frame;
  watchSlots(activation);
  heap().enterFrame(frame);
  activation.untouched.clear();
  activation.untouched.resize(activation.code.localCount, true);
  for (int slot = activation.code.localCount; slot < frame.slotCount(); ++slot) {
    frame.exchangeSlot(slot, heap().readSlot(slot, frame.slot(slot)));
    activation.initialStack.push_back(share(frame.slot(slot)));
  }
}

void RecordingControl::noteEntry(const Activation &callee) {
  if (!isOn()) return;
  deepest = std::max(deepest, callee.depth - first->depth);
  while (!unrollings.empty() && unrollings.back().depth >= callee.depth) unrollings.pop_back();
}

uint64_t RecordingControl::nextPoint(const Activation &activation) const {
  const uint64_t mixed =
      (point ^ reinterpret_cast<uintptr_t>(&activation.instruction())) * 0x9E3779B97F4A7C15;
  return (mixed ^ mixed >> 32) >> 1;
}

Flow RecordingControl::beforeInstruction(Activation &activation) {
  record->trace.limit = nullptr;
  if (abandonIfUseless()) return Flow::Next;
  if (const std::optional<Reason> reason = record->trace.abortReason) {
    stack.advance();
    breakHere(*reason);
    return Flow::Next;
  }
  if (!activation.opaque) heap().finishWrites();
  activation.point = point = nextPoint(activation);
  activation.progressAtStart = stack.progress;
  const Flow flow = activation.opaque ? Flow::Next : endIfDue();
  tick();
  return flow;
}

/// Runs before an instruction at which an exit can stand.
Flow RecordingControl::endIfDue() {
  if (record->trace.needsExit()) snapshot();
  if (!isOn()) return Flow::Next;
  const bool mayCut = record->handlerDepth == 0;
  if (record->trace.feedback->breakPoints.contains(point)) {
    breakQuietly();
  } else if (mayCut && (hasLostFragile() || endsAfterStep ||
                        (terms.nativeLoops && instructionCount > 0 &&
                         terms.nativeLoops->contains(&stack.top->instruction())))) {
    end(Exit::Cut);
    return Flow::Again;
  } else if (mayCut && terms.exitPeriod && instructionCount >= terms.exitPeriod) {
    if (terms.forcedExit == Exit::Throw)
      throw std::logic_error(fmt::format("one forced at {}", instructionCount));
    end(terms.forcedExit);
    if (terms.forcedExit == Exit::Deoptimize) return Flow::Deoptimize;
  } else if (mayCut && record->trace.exitOperands > mostExitOperands) {
    end(Exit::Cut);
  } else if (const std::optional<Reason> reason = exceededBudget()) {
    return fallBack(*reason);
  }
  return Flow::Next;
}

std::optional<Reason> RecordingControl::exceededBudget() const {
  if (instructionCount > mostInstructions)
    return Reason{Category::Limit, "a segment has over 2,000,000 instructions"};
  if (record->trace.stepCount() > mostSteps)
    return Reason{Category::Limit, "a segment has over 40,000 steps"};
  if (instructionCount - instructionsAtTensorCall > mostIdleInstructions && !settings.translateAll)
    return Reason{Category::NoGain, "100,000 instructions in a row have no tensor work"};
  return std::nullopt;
}

void RecordingControl::tick() {
  if (!isOn()) return;
  if (const std::optional<Reason> reason = exceededBudget())
    breakHere({Category::Limit, reason->detail});
  ++instructionCount;
}

uint64_t RecordingControl::resumablePoint() const {
  const Activation *activation = stack.top;
  while (activation->opaque) activation = activation->caller;
  return activation->point;
}

bool RecordingControl::hasMissedHere() {
  return !record->trace.feedback->missedPoints.insert(point).second;
}

Object RecordingControl::made(Object object) {
  if (isOn()) record->origins[object] = {resumablePoint()};
  return object;
}

/// Ends a recording that others have disturbed, and tells the next one where to end instead.
bool RecordingControl::abandonIfUseless() {
  Trace &trace = record->trace;
  if (std::exchange(switches, threadSwitches()) != threadSwitches()) heap().noteForeignCode();
  for (const ModeScope &scope : record->scopes)
    if (scope.isOpen && Py_REFCNT(scope.object.get()) == 1) {
      owner.noteBreak({Category::EscapingObject,
                       describeObject(scope.object) + " is dropped while it is open"});
      abandon(record->origins.lookup(scope.object).point);
      return true;
    }
  if (!trace.abandonment) return false;
  if (trace.abandonment == Trace::UsesPublished)
    trace.feedback->breakPoints.insert(resumablePoint());
  else if (const Step *call = trace.latestCall())
    trace.feedback->markContested(call->point);
  abandon();
  return true;
}

/// If the state has no description, abandons the recording; the next one ends before the cause.
bool RecordingControl::addExit(llvm::function_ref<void()> write) {
  if (abandonIfUseless()) return false;
  if (const std::optional<Reason> reason = record->trace.abortReason) {
    owner.noteBreak(withLimit(*reason));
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
    } catch (const ExitWriter::NotMaterializable &failure) {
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
  if (reason) owner.noteBreak(withLimit(*reason));
  abandon(cause);
  return false;
}

void RecordingControl::snapshot() {
  addExit([&] { ExitWriter(*record, false).before(Exit::Cut, *first, *stack.top, false); });
}

void RecordingControl::trySnapshot(bool closesLoop) {
  constexpr size_t pauseAfterFailure = 16;
  Trace &trace = record->trace;
  if (!isClean() || record->handlerDepth > 0 || trace.stepCount() < snapshotsFrom) return;
  addExit([&] {
    try {
      ExitWriter(*record, false).before(Exit::Cut, *first, *stack.top, closesLoop);
    } catch (const ExitWriter::NotMaterializable &) {
      trace.limit = nullptr;
      snapshotsFrom = trace.stepCount() + pauseAfterFailure;
    }
  });
}

void RecordingControl::end(Exit::Kind kind, PyObject *returned) {
  if (!terms.keepsSegment) return abandon();
  {
    const SavedError saved;
    heap().finishWrites();
    hasLostFragile();
    if (heap().wasDisturbed()) record->trace.abandonFor(Trace::Contested);
  }
  if (record->trace.needsExit() && kind != Exit::Return) snapshot();
  if (!isOn() || !addExit([&] {
        ExitWriter writer(*record, true);
        if (kind == Exit::Return) return writer.returning(returned);
        writer.before(kind, *first, *stack.top, false);
      }))
    return;
  SavedError saved;
  Trace &trace = record->trace;
  heap().finish();
  if (deepest > 0) trace.addGuard({Guard::Depth, {.index = static_cast<uint32_t>(deepest)}});
  std::unique_ptr<Segment> segment = trace.finish();
  segment->instructionCount = instructionCount;
  segment->code = first->frame.code();
  owner.keep(std::move(segment), *first);
  stop();
}

void RecordingControl::abandon(std::optional<uint64_t> breakPoint) {
  if (!isOn()) return;
  if (breakPoint) record->trace.feedback->breakPoints.insert(*breakPoint);
  stop();
}

void RecordingControl::stop() {
  SavedError saved;
  listen(nullptr);
  // From here on the program sees its own scalars. The instruction may still use symbolic ones.
  heap().concretize(retiredScalars);
  for (Activation *activation = stack.top; activation != first->caller;
       activation = activation->caller)
    for (int slot = 0; slot < activation->code.localCount; ++slot)
      if (PyObject *value = activation->frame.slot(slot);
          value && record->scalars.concrete(value) != value)
        retiredScalars.push_back(
            activation->frame.exchangeSlot(slot, share(record->scalars.concrete(value))));
  if (stack.result) stack.result = share(record->scalars.concrete(stack.result));
  const std::vector<Object> initial = std::exchange(first->initialStack, {});
  first = nullptr;
  // Objects that only the recorder kept alive die here, and their finalisers find it gone.
  std::exchange(record, std::make_unique<Recorder>(nullptr));
  owner.noteStop(instructionCount);
}

/// Ends a recording before the present instruction, or abandons it if no exit can stand there.
void RecordingControl::endHere(Exit::Kind kind) {
  if (!isOn()) return;
  if (isClean())
    end(kind);
  else
    abandon(resumablePoint());
}

/// Adds the limit that the instruction has run into, if any.
Reason RecordingControl::withLimit(const Reason &reason) {
  const char *limit = isOn() ? std::exchange(record->trace.limit, nullptr) : nullptr;
  return limit ? Reason{Category::Limit, fmt::format("{}; {}", reason.detail, limit)} : reason;
}

void RecordingControl::breakHere(const Reason &reason) {
  if (!isOn()) return;
  owner.noteBreak(withLimit(reason));
  breakQuietly();
}

void RecordingControl::require(bool modelled, const char *operation, PyObject *object) {
  if (modelled || !isOn()) return;
  breakHere({isTensor(object) ? Category::TensorData : Category::UnknownObject,
             fmt::format("{} {}", operation, describeObject(object))});
}

Flow RecordingControl::deoptimize() {
  endHere(Exit::Deoptimize);
  return Flow::Deoptimize;
}

Flow RecordingControl::fallBack(const Reason &reason) {
  owner.noteFallback(withLimit(reason));
  endHere(Exit::Fallback);
  return Flow::Deoptimize;
}

/// Remembers where an exception began. No exit can stand between there and the end of its handler.
void RecordingControl::noteRaise() {
  if (!isOn()) return;
  if (!PyErr_ExceptionMatches(PyExc_Exception) && !PyErr_ExceptionMatches(PyExc_GeneratorExit))
    return abandon();
  if (PyErr_ExceptionMatches(PyExc_RecursionError) || PyErr_ExceptionMatches(PyExc_MemoryError))
    return abandon();
  Object exception = takeException();
  if (record->handlerDepth == 0 && !Object::steal(PyException_GetTraceback(exception)))
    raisePoint = resumablePoint();
  restoreException(std::move(exception));
}

void RecordingControl::handleSignals() {
  if (!signalsPending()) return;
  bool raised = false;
  {
    const Unobserved unobserved;
    raised = !runSignalHandlers();
  }
  if (!raised && isOn()) heap().noteForeignCode();
  if (!raised) return;
  abandon();
  throw PythonError{};
}

void RecordingControl::publishStoresBefore(const OpSpec &spec) {
  heap().finishWrites();
  // Other threads may run from here on, and must find what the program has stored.
  if (spec.kind <= CallKind::State && !heap().uncommitted().empty()) trySnapshot();
  handleSignals();
}

void RecordingControl::placeExitBefore(const TensorCall &call) {
  // A write that fails halfway is not run again, so its exception needs the frames as they are now.
  const bool writes = call.writesLiveIn();
  if (writes && isClean())
    snapshot();
  else if (writes)
    breakHere({Category::EscapingObject, "a tensor is written while C code waits for the result"});
  else if (call.draws() && !heap().uncommitted().empty())
    breakQuietly();
  else if (call.isStep() && record->trace.wantsExit())
    trySnapshot();
}

TensorCall::Site RecordingControl::siteOfCall() const {
  return {llvm::hash_combine(point, stack.progress - stack.top->progressAtStart), {}, stack.top};
}

Location RecordingControl::locate(Activation &activation) {
  ConstantPool &pool = record->trace.pool();
  PyCodeObject *code = activation.frame.code();
  pool.keep(asObject(code));
  const int line = activation.instruction().line;
  const Instruction *handler = activation.handler();
  if (&activation == first) return {code, line, nullptr, handler};
  if (!activation.calledFrom) activation.calledFrom = pool.store(locate(*activation.caller));
  return {code, line, activation.calledFrom, handler ? handler : activation.calledFrom->handler};
}

/// A step that warns and then raises must not be run again. The call has been made, but is not
/// among the steps yet, so an exit can still stand before it.
void RecordingControl::placeExitIfWarning(const TensorCall &call, TensorCall::Site &site) {
  const bool mayWarn =
      site.warns || call.draws() || record->trace.feedback->warningSteps.contains(site.point >> 1);
  if (!mayWarn || call.writesLiveIn()) return;
  const size_t exits = record->trace.recorded().exits.size();
  trySnapshot();
  site.hasOwnExit = record->trace.recorded().exits.size() > exits;
}

void RecordingControl::noteStep(const TensorCall::Site &site) {
  stack.advance();
  instructionsAtTensorCall = instructionCount;
  endsAfterStep |= record->trace.feedback->contestedSteps.contains(site.point >> 1);
}

} // namespace sot
