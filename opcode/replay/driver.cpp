// The life of a frame: following segments, taking their exits, unwinding, and deoptimising.
#include "opcode/replay/driver.h"

#include "opcode/cpython/fault.h"
#include "opcode/cpython/skip.h"
#include "opcode/replay/observer.h"

#include <llvm/Support/SaveAndRestore.h>

namespace sot {

namespace {

/// Takes the next frame of this thread, and no other.
class NextFrame final : public FrameListener {
public:
  using Runner = llvm::function_ref<PyObject *(Frame, bool)>;
  /// If `function` is given, the frame must be one of it.
  NextFrame(PyObject *function, Runner runner) : function(function), runner(runner) {}

  PyObject *onFrame(Frame frame, bool throwing) noexcept override {
    // The collector may run a finaliser while the call's arguments are being bound.
    if (function && frame.function() != function) {
      Unobserved unobserved;
      return frame.evaluate(throwing);
    }
    listen(nullptr);
    return runner(frame, throwing);
  }

private:
  PyObject *function;
  Runner runner;
};

/// The Python function that calling an object runs first, where that is plain to see.
PyObject *firstFunction(PyObject *callable) {
  if (PyMethod_Check(callable))
    callable = PyMethod_GET_FUNCTION(callable);
  else if (!PyFunction_Check(callable))
    callable = _PyType_Lookup(Py_TYPE(callable), SOT_NAME("__call__"));
  return callable && PyFunction_Check(callable) ? callable : nullptr;
}

/// Instructions that are cheaper to run than to look a segment up for, or that would only break it.
bool isRunDirectly(Op op) {
  switch (op) {
  case Op::Pop:
  case Op::StoreLocal:
  case Op::StoreName:
  case Op::LoadLocal:
  case Op::LoadConst:
  case Op::Jump:
  case Op::Return:
  case Op::ForIter:
  case Op::PushException:
  case Op::PopException:
  case Op::WithExcept:
  case Op::Raise:
  case Op::Reraise: return true;
  default: return false;
  }
}

/// Moves to the handler of the pending exception. False if the frame has none.
bool unwind(Activation &activation) {
  const Handler handler = activation.instruction().handler;
  Frame frame = activation.frame;
  Object exception = takeException();
  frame.drop(frame.slotCount() - activation.code.localCount - handler.depth);
  if (handler.target < 0) {
    restoreException(std::move(exception));
    return false;
  }
  if (handler.pushesPosition) frame.push(frame.position());
  frame.push(std::move(exception));
  activation.index = handler.target;
  return true;
}

const Instruction *innermostHandler(const Activation *activation) {
  while (activation && !activation->handler()) activation = activation->caller;
  return activation ? activation->handler() : nullptr;
}

} // namespace

PyObject *Driver::start(PyObject *callable, Arguments arguments, Replay *outcome) {
  replayed = outcome;
  argumentsOutliveCall = true;
  bool entered = false;
  auto runner = [&](Frame frame, bool throwing) {
    entered = true;
    if ((replayed && replayed->segment) ||
        (!frame.generator() && !makesGenerator(frame.code()) && !isSkipped(frame.code())))
      return enter(frame, false, throwing);
    servedFromCache = false;
    ++translation.counts.fallbacks;
    const Reason reason =
        isSkipped(frame.code())
            ? Reason{Category::Skipped, "it is marked with sot.skip"}
            : Reason{Category::UnsupportedCode, "generators and coroutines run in Python"};
    try {
      Event event{Event::Fallback, reason};
      event.enter(frame.code());
      translation.note(event, frame.code());
      if (Profiler *timing = profiler()) timing->runsUntranslated(frame.function());
      if (translation.forbids(event)) {
        restoreException(event.toError());
        throw PythonError{};
      }
    } catch (const PythonError &) {
      return frame.finish({});
    }
    return frame.evaluate(throwing);
  };
  NextFrame next(firstFunction(callable), runner);
  ListenScope scope(&next);
  Object value = Object::steal(tryCall(callable, arguments));
  if (value && strictError) {
    // The user's own code has caught it.
    restoreException(std::move(strictError));
    return nullptr;
  }
  translation.counts.cacheHits += entered && servedFromCache && !isInner;
  return value.release();
}

PyObject *Driver::startInner(PyObject *callable, Arguments arguments, const Waiver *given) {
  isInner = true;
  waiver = given;
  Replay miss;
  PyObject *value = start(callable, arguments, waiver ? &miss : nullptr);
  translation.innerGain += gained;
  return value;
}

PyObject *Driver::lendCache(Objects arguments) {
  const int64_t before = translation.innerGain;
  PyObject *value = callWithFirst(translation.owner, arguments);
  gained += translation.innerGain - before;
  return value;
}

PyObject *Driver::run(Frame frame) noexcept {
  PyObject *value = enter(frame, false, false);
  translation.counts.cacheHits += servedFromCache;
  return value;
}

PyObject *Driver::enter(Frame frame, bool opaque, bool throwing, DeoptState *deopt,
                        size_t level) noexcept {
  std::optional<Activation> activation;
  try {
    activation.emplace(frame, stack.top);
  } catch (...) {
    if (!throwing) PyErr_Clear();
    reportFault("a code object could not be decoded");
    control.abandon();
    return frame.evaluate(throwing);
  }
  stack.advance();
  activation->opaque = opaque;
  activation->index =
      throwing ? frame.throwIndex(activation->code) : frame.nextIndex(activation->code);
  control.noteEntry(*activation);

  Flow flow = Flow::Reraise;
  {
    llvm::SaveAndRestore onTop(stack.top, &*activation);
    if (frame.link())
      flow = interpret(*activation, throwing, deopt, level);
    else
      control.abandon();
    frame.unlink();
    settleLoops(*activation);
  }
  stack.advance();
  if (flow == Flow::Yield) return frame.suspend(std::move(stack.result));
  if (flow != Flow::Deoptimize)
    return frame.finish(flow == Flow::Return ? std::move(stack.result) : Object());
  if (Profiler *timing = profiler()) timing->runsPython(&*activation);
  frame.resumeAt(activation->instruction());
  return frame.evaluate(false);
}

/// Runs a frame to its end. `Flow::Reraise` stands for leaving with the pending exception.
Flow Driver::interpret(Activation &activation, bool throwing, DeoptState *deopt, size_t level) {
  for (bool forReal = false, leaving = false;;) {
    Flow flow = Flow::Next;
    try {
      if (std::exchange(leaving, false)) {
        step(activation);
        flow = Flow::Deoptimize;
      }
      if (std::exchange(throwing, false)) throw PythonError{};
      if (deopt) flow = restore(activation, *std::exchange(deopt, nullptr), level, forReal);
      while (flow == Flow::Next) {
        if (!control.isOn() && !std::exchange(forReal, false)) flow = followSegments(activation);
        if (flow == Flow::Next && enteredNest && leavesLoop(activation)) flow = Flow::Deoptimize;
        if (flow == Flow::Next && control.isOn()) flow = control.beforeInstruction(activation);
        if (flow == Flow::Next && control.isOn())
          Observer::notify(&Observer::recordsInstruction, activation);
        if (flow == Flow::Next) flow = step(activation);
        if (flow == Flow::Again) flow = Flow::Next;
      }
      if (flow == Flow::Deoptimize) servedFromCache = false;
      if (postponed && flow == Flow::Deoptimize) throwPostponed();
    } catch (const PythonError &) {
      control.noteRaise();
      activation.frame.addToTraceback();
      flow = Flow::Reraise;
    } catch (const std::exception &fault) {
      flow = recover(activation, fault);
    }
    forReal = false;
    // CPython cannot take over in the middle of one of its opcodes, so the rest is run first.
    leaving = flow == Flow::Deoptimize && !activation.instruction().isResumable();
    if (leaving) continue;
    if (flow != Flow::Reraise) return flow;
    if (unwind(activation)) continue;
    control.noteEscape(activation);
    return flow;
  }
}

Flow Driver::step(Activation &activation) {
  const Instruction &instruction = activation.instruction();
  activation.frame.pointAt(instruction);
  activation.progressAtStart = stack.progress;
  if (postponed && ((!activation.caller && instruction.op == Op::Return) ||
                    innermostHandler(&activation) == postponed->handler))
    throwPostponed();
  if (Profiler *timing = profiler(); timing && !control.isOn()) timing->runsPython(&activation);
  const Flow flow = simulator.execute(activation);
  if (flow == Flow::Return) control.noteReturn(activation);
  if (flow == Flow::Next) ++activation.index;
  if (flow != Flow::Jump) return flow;

  const bool closesLoop = instruction.closesLoop(activation.index);
  if (closesLoop) poll();
  activation.index = instruction.target;
  return closesLoop && control.isOn() ? control.closeLoop(activation, instruction) : Flow::Next;
}

Flow Driver::stepInto(Activation &activation, PyObject *function) {
  auto runner = [&](Frame frame, bool) { return enter(frame, false, false); };
  NextFrame next(function, runner);
  const ListenScope scope(&next);
  return step(activation);
}

/// Replays segments until an instruction must be run, for real or while recording.
Flow Driver::followSegments(Activation &activation) {
  if (activation.opaque || (waiver && !replayed)) return Flow::Deoptimize;
  for (bool forReal = false;;) {
    if (isInNativeLoop(activation)) {
      if (const Flow flow = followLoops(activation); flow != Flow::Next) return flow;
      forReal = false;
    }
    if (forReal || (activation.index != 0 && isRunDirectly(activation.instruction().op)))
      return Flow::Next;
    // What has been replayed has had its effects, and must be carried through.
    if (enteredNest && leavesLoop(activation)) return Flow::Deoptimize;
    if (!replayed && isTraced())
      return control.fallBack({Category::Traced, "a debugger or profiler has started"});
    if (!replayed && translation.gainsNothing())
      return control.fallBack({Category::NoGain, "too little tensor work"});
    activation.frame.pointAt(activation.instruction());
    Entry &entry = translation.cache.entry(activation.frame.code(), activation.index);
    const EntryState state{activation.frame.function(), {}, &activation.frame};
    // Only a recording follows calls, and the handler may lie in a callee.
    if (postponed)
      return beginRecording(activation, postponed->entry, state) ? Flow::Next : Flow::Deoptimize;
    if (entry.loop && !replayed && entry.loop->isBusy(translation.loops.isForced) &&
        (!translation.loops.hasOtherTensors || entry.isOnElements || translation.loops.isForced) &&
        takesLoop(activation))
      continue;
    if (entry.loop && givesUpLoop(activation, entry)) return Flow::Deoptimize;
    Replay outcome;
    stack.advance();
    if (Profiler *timing = profiler()) timing->looksUp(activation.caller);
    if (replayed)
      outcome = std::move(*std::exchange(replayed, nullptr));
    else
      replay(entry, state, translation.options.native, outcome);
    activation.progressAtStart = stack.progress;
    if (!outcome.segment) {
      outcome.use.reset();
      if (beginRecording(activation, entry, state)) return Flow::Next;
      return control.fallBack({Category::Limit, "64 variants of this code have been translated"});
    }

    translation.account.addRun(outcome.gain);
    gained += outcome.gain;
    if (Flow flow = restore(activation, outcome.deopt, 0, forReal); flow != Flow::Next) return flow;
    if (outcome.deopt.kind == Exit::Cut) poll();
  }
}

/// Notes a visit to a place in a loop. True if CPython should finish the frame instead.
bool Driver::givesUpLoop(const Activation &activation, Entry &entry) {
  constexpr int64_t costOfLeaving = 100;
  auto visit = llvm::find_if(visits, [&](const LoopVisit &earlier) {
    return earlier.entry == &entry && earlier.activation == &activation;
  });
  const bool isFirst = visit == visits.end();
  if (isFirst) visit = &visits.emplace_back(LoopVisit{&activation, &entry, gained});
  if (!entry.loop->loses(gained - visit->gainedBefore) || !translation.putsSpeedFirst())
    return false;
  if (isFirst && entry.retrial.wantsLook() &&
      entry.retrial.findsGrowth(activation.frame.function(), slotsOfFrame(activation.frame))) {
    translation.cache.reopen(activation.frame.code());
    return false;
  }
  // That is no fault of the code, so nothing forbids it.
  translation.note(
      eventHere(Event::Fallback, {Category::NoGain, "a loop's iterations have too little work"}),
      &activation.instruction());
  ++translation.counts.fallbacks;
  translation.account.addRun(-costOfLeaving);
  return true;
}

void Driver::settleLoops(const Activation &activation) {
  for (; !visits.empty() && visits.back().activation == &activation; visits.pop_back())
    visits.back().entry->loop->addFrame(gained - visits.back().gainedBefore);
}

/// Puts a frame into the state that an exit describes, and first finishes the callees in it.
Flow Driver::restore(Activation &activation, DeoptState &deopt, size_t level, bool &forReal) {
  stack.advance();
  if (deopt.kind == Exit::Return) {
    stack.result = std::move(deopt.value);
    return Flow::Return;
  }
  if (level < deopt.frames.size()) {
    FrameValues &values = deopt.frames[level];
    for (auto [slot, operand] : llvm::enumerate(values.state->slots))
      if (operand.kind == Operand::Kept)
        values.slots[slot] = share(activation.frame.slot(static_cast<int>(slot)));
    activation.frame.assign(values.slots);
    activation.index = values.state->index;
    activation.frame.pointAt(activation.instruction());
  }
  if (level + 1 < deopt.frames.size()) {
    resumeCallee(activation, deopt, level);
    return Flow::Next;
  }
  if (deopt.kind == Exit::Throw) {
    // An interrupted replay goes back to its latest exit, which may lie before the `try` or `with`
    // that it was in. The exception is then kept until the simulator has come that far.
    postponed = std::make_unique<Postponed>(std::move(deopt.value), deopt.handler);
    if (!deopt.handler || innermostHandler(stack.top) == deopt.handler) throwPostponed();
  }
  if (deopt.kind == Exit::Fallback) {
    const Reason *known = translation.fallbackAt(&activation.instruction());
    return control.fallBack(known ? *known
                                  : Reason{Category::NoGain, "the translated code keeps failing"});
  }
  if (deopt.kind == Exit::Deoptimize) return control.deoptimize();
  forReal = deopt.kind == Exit::Break;
  return Flow::Next;
}

void Driver::resumeCallee(Activation &activation, DeoptState &deopt, size_t level) {
  const Continuation continuation = deopt.frames[level].state->continuation;
  Object extra = std::move(deopt.frames[level].extra);
  const Object function = std::move(deopt.frames[level + 1].function);
  auto runner = [&](Frame frame, bool) { return enter(frame, false, false, &deopt, level + 1); };
  NextFrame next(function, runner);
  Object value;
  {
    ListenScope scope(&next);
    value = own(callWithPlaceholders(function));
  }
  if (continuation == Continuation::Instance) Simulator::requireNoResult(value);
  if (extra) activation.frame.push(std::move(extra));
  if (continuation == Continuation::Result || continuation == Continuation::Entered)
    activation.frame.push(std::move(value));
  ++activation.index;
}

Flow Driver::recover(Activation &activation, const std::exception &fault) {
  const bool repeatable = activation.progressAtStart == stack.progress;
  control.abandon(control.resumablePoint());
  if (dynamic_cast<const std::bad_alloc *>(&fault)) {
    PyErr_NoMemory();
  } else if (!repeatable) {
    PyErr_Format(PyExc_SystemError, "sot: internal fault in a half-done instruction: %s",
                 fault.what());
  } else {
    PyErr_Clear();
    reportFault(fault.what());
    translation.note(eventHere(Event::Fallback, {Category::InternalFault, fault.what()}),
                     &activation.instruction());
    ++translation.counts.fallbacks;
    servedFromCache = false;
    return Flow::Deoptimize;
  }
  activation.frame.addToTraceback();
  return Flow::Reraise;
}

/// Runs signal handlers, and now and then lets other threads in.
void Driver::poll() {
  constexpr unsigned period = 32;
  control.handleSignals();
  if (++polls % period != 0) return;
  {
    const Unobserved unobserved;
    if (Object::steal(tryCall(SOT_IMPORT("sot._engine", "pass_time"), {}))) return;
  }
  control.abandon();
  throw PythonError{};
}

void Driver::throwPostponed() {
  control.abandon();
  restoreException(std::move(std::exchange(postponed, nullptr)->exception));
  throw PythonError{};
}

} // namespace sot
