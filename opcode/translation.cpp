#include "opcode/translation.h"

#include "opcode/native/region.h"

namespace sot {

Object Event::toPython() const {
  static constexpr const char *kinds[] = {"break", "fallback", "retranslation"};
  OwnedList places;
  for (const Place &place : stack) places.add(makeTuple({place.code, integer(place.line)}));
  Object detail =
      own(PyUnicode_DecodeUTF8(reason.detail.data(), std::ssize(reason.detail), "replace"));
  return own(Py_BuildValue("ssOO", kinds[kind], categoryName(reason.category), detail.get(),
                           makeList(places).get()));
}

void Translation::note(const Event &event, const void *site) {
  if (event.kind == Event::Retranslation || sites.insert({site, event.kind}).second)
    events.push_back(event);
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
