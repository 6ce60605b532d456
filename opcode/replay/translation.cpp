#include "opcode/replay/translation.h"

#include "opcode/native/region.h"
#include "opcode/report/log.h"
#include "opcode/report/reporter.h"
#include "opcode/segment/to_python.h"

namespace sot {

Object Event::toPython() const {
  static constexpr const char *kinds[] = {"break", "fallback", "retranslation"};
  OwnedList places;
  for (const Place &place : stack) places.add(makeTuple({place.code, integer(place.line)}));
  return own(Py_BuildValue("ssOO", kinds[kind], categoryName(reason.category),
                           string(reason.detail).get(), makeList(places).get()));
}

void Translation::note(Event event, const void *site) {
  if (PyCodeObject *code = forward && event.stack.size() == 1 ? subjectOf(forward) : nullptr) {
    auto *entered = reinterpret_cast<PyCodeObject *>(event.stack[0].code.get());
    if (entered != code && event.stack[0].line <= entered->co_firstlineno)
      event.stack.push_back({share(code), code->co_firstlineno});
  }
  // Under `strict`, a variant that always raises is recorded again by every call.
  constexpr size_t mostEvents = 4096;
  const bool isNew = event.kind == Event::Retranslation
                         ? events.size() < mostEvents
                         : sites.try_emplace({site, event.kind}, events.size()).second;
  if (isNew) events.push_back(event);
  if (description) updateDescription(*this);
  // A fallback recurs on every call, and a break only in another recording.
  const bool isNews = isNew || event.kind == Event::Break;
  if (Reporter *reporting = reporter(); reporting && isNews) reporting->met(event);
  if (logs(isNews ? LogLevel::Events : LogLevel::Cache)) logEvent(event);
}

const Reason *Translation::fallbackAt(const void *site) const {
  const auto found = sites.find({site, Event::Fallback});
  return found == sites.end() ? nullptr : &events[found->second].reason;
}

void Translation::accountReplay(const Segment &segment, size_t frames) {
  constexpr int64_t perSegment = 15, perFrame = 30, perGuard = 2;
  gain += segment.instructionCount + (segment.plan ? segment.plan->savings : 0) - perSegment -
          perFrame * static_cast<int64_t>(frames) - perGuard * std::ssize(segment.guards);
  ++weighed;
}

void Translation::accountRecording(int64_t instructions) {
  gain -= instructions;
  ++weighed;
}

} // namespace sot
