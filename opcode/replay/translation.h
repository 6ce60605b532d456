// All that belongs to one translated callable: options, segments, counts and what went wrong.
#pragma once

#include "opcode/cpython/settings.h"
#include "opcode/segment/cache.h"
#include "opcode/segment/reason.h"

namespace sot {

struct Options {
  bool training = true;
  bool native = true;
  bool strict = false;
  /// The methods of one translated object have the same number here. Zero for other callables.
  int64_t family = 0;
  /// For tests: the kind of exit that ends every recording after `exitPeriod` instructions.
  Exit::Kind forcedExit = Exit::Cut;
  int exitPeriod = 0;
  /// Off for what the global switch has picked, since STRICT_MODE may belong to other software.
  bool heedsStrictMode = true;
};

struct Counts {
  int64_t calls = 0, cacheHits = 0, translations = 0, fallbacks = 0;
};

struct Event {
  enum Kind : uint8_t { Break, Fallback, Retranslation };
  struct Place {
    Object code;
    int line = 0;
  };
  Kind kind = Break;
  Reason reason;
  std::vector<Place> stack; ///< The innermost frame comes last.

  /// `(kind, category, detail, [(code, line), ...])`
  Object toPython() const;
};

class Translation {
public:
  /// Keeps an event, unless it is a break or fallback at a `site` that has had one, or a
  /// retranslation after thousands of events.
  void note(Event event, const void *site);
  /// The reason of the first fallback at a site, or null.
  const Reason *fallbackAt(const void *site) const;

  /// Weighs what segments save against what they cost, in interpreted instructions.
  void accountReplay(const Segment &segment, size_t frames);
  void accountRecording(int64_t instructions);
  int64_t gained() const { return gain; }
  bool inStrictMode() const { return settings.strictMode && options.heedsStrictMode; }
  /// Whether calls would be faster in CPython.
  bool gainsNothing() const {
    return gain < 0 && weighed + counts.calls * weightOfCall > enoughToJudge &&
           !settings.translateAll && !inStrictMode() && !options.strict && !backend;
  }

  Options options;
  Object backend; ///< What drives a callable backend, if there is one.
  Counts counts;
  SegmentCache cache;
  std::vector<Event> events;
  Object description; ///< See `describeFunction`.
  /// For a module's `__call__`, its `forward`: the function that the user knows it by.
  Object forward;

private:
  /// Judged after a thousand calls, or sooner if they run through very many segments.
  static constexpr int64_t weightOfCall = 20, enoughToJudge = 20'000;

  llvm::DenseMap<std::pair<const void *, int>, size_t> sites; ///< Positions in `events`.
  int64_t gain = 0, weighed = 0;
};

} // namespace sot
