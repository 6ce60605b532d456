#include "opcode/translation.h"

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
  // A tensor call is credited with enough to cover its guards: beside it they are too small to
  // count.
  constexpr int64_t perTensorCall = 200, perSegment = 30, perFrame = 30, perGuard = 2;
  gain += segment.instructionCount + perTensorCall * segment.tensorCalls - perSegment -
          perFrame * static_cast<int64_t>(frames) - perGuard * std::ssize(segment.guards);
  ++weighed;
}

void Translation::accountRecording(int64_t instructions) {
  gain -= instructions;
  ++weighed;
}

} // namespace sot
