// What the frame driver does with recordings: it begins them, caches them and reports their breaks.
#include "opcode/replay/driver.h"

#include "opcode/replay/observer.h"

namespace sot {

ObjectList Driver::slotsOfFrame(Frame frame) {
  ObjectList values;
  for (int slot = 0; slot < frame.slotCount(); ++slot) values.push_back(frame.slot(slot));
  return values;
}

bool Driver::beginRecording(Activation &activation, Entry &entry, const EntryState &state) {
  Observer::notify(&Observer::missed, activation);
  entry.dropExpired();
  // The layers of a model share the place of their inner calls, and each may need a recording.
  constexpr int innerShare = 8;
  if (entry.recordings >= mostRecordings * (isInner ? innerShare : 1)) return false;
  if (Profiler *timing = profiler()) timing->begin(Part::Translation);
  ++entry.recordings;
  servedFromCache = false;
  if (entry.first) report(Event::Retranslation, {Category::GuardFailed, entry.explainMiss(state)});
  recordsFrom = &entry;
  if (entry.loop || (!activation.caller && activation.index == 0 && !isInner))
    (entry.loop ? entry.retrial : translation.retrial)
        .noteRecording(activation.frame.function(), slotsOfFrame(activation.frame));
  control.begin(entry.feedback,
                {.cutLoops = &translation.cache.cutLoops,
                 .nativeLoops =
                     translation.compilesLoops() && !postponed ? &translation.loops.heads : nullptr,
                 .offersEveryLoop = translation.loops.isForced,
                 .rollsEarly = translation.putsSpeedFirst() && settings.allowDynamicShape,
                 .forcedExit = translation.options.forcedExit,
                 .exitPeriod = translation.options.exitPeriod,
                 .keepsSegment = !postponed,
                 .argumentsOutliveCall = argumentsOutliveCall,
                 .hasExternalBackend = static_cast<bool>(translation.backend)},
                simulator);
  control.recorder().tensors.declared = declared;
  control.recorder().waiver = waiver;
  return true;
}

void Driver::keep(std::unique_ptr<Segment> segment, const Activation &first) {
  segment->position = recordsFrom->position;
  segment->isSlight = recordsFrom->loop && translation.putsSpeedFirst() && isSlightBody(*segment);
  if (translation.backend && segment->tensorCalls >= std::max<int64_t>(settings.minGraphSize, 1))
    segment->externalBackend = ExternalBackend::make(segment->pool.keep(translation.backend));
  if (llvm::any_of(segment->steps, isOfOtherTensors)) {
    translation.loops.hasOtherTensors = true;
    recordsFrom->isOnElements |= llvm::none_of(
        segment->steps, [&](const Step &step) { return needsSegment(step, *segment); });
  }
  // The loop over a model's layers must not be given up before any of them has been replayed.
  constexpr int64_t promisePerCall = 100;
  if (isInner) translation.innerGain += promisePerCall * segment->tensorCalls;
  if (translation.sponsor) translation.sponsor->prepare(*segment);
  Observer::notify(&Observer::recorded, *segment, control.recorder(), first);
  segment->pool.weaken();
  recordsFrom->add(std::move(segment));
  ++translation.counts.translations;
}

void Driver::noteStop(int64_t instructions) {
  translation.account.addRecording(instructions, translation.counts.calls);
  if (Profiler *timing = profiler()) timing->runsPython(stack.top);
}

void Driver::noteFallback(const Reason &reason) {
  report(Event::Fallback, reason);
  ++translation.counts.fallbacks;
}

PyObject *Driver::timeFrameworkCall(PyObject *op, PyObject *callable, Arguments arguments) {
  auto call = [&] { return tryCall(callable, arguments); };
  Profiler *timing = profiler();
  return timing ? timing->callsFramework(op, stack.top, control.isOn(), call) : call();
}

Event Driver::eventHere(Event::Kind kind, const Reason &reason) const {
  const Activation *top = stack.top;
  Event event{kind, reason};
  for (const Activation *activation = top; activation; activation = activation->caller)
    event.stack.push_back({share(activation->frame.code()), activation->instruction().line});
  std::ranges::reverse(event.stack);
  // At the entry of a module's `__call__`, the place that the user knows is its `forward`.
  if (!top->caller && top->index == 0 && top->code.localCount > 0 && top->frame.slot(0) &&
      frameworkDefining(top->frame.function()) &&
      _PyType_Lookup(Py_TYPE(top->frame.slot(0)), SOT_NAME("__call__")) == top->frame.function())
    event.enter(subjectOf(top->frame.slot(0)));
  return event;
}

void Driver::report(Event::Kind kind, const Reason &reason) {
  const Event event = eventHere(kind, reason);
  translation.note(event, &stack.top->instruction());
  if (!translation.forbids(event)) return;

  // Nothing is kept, so that the next call raises as well.
  if (control.isOn()) --recordsFrom->recordings;
  control.abandon();
  PyErr_Clear();
  strictError = event.toError();
  restoreException(strictError);
  throw PythonError{};
}

} // namespace sot
