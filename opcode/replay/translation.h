// All that belongs to one translated callable: options, segments, counts and what went wrong.
#pragma once

#include "opcode/replay/cache.h"
#include "opcode/replay/loop_table.h"
#include "opcode/replay/policy.h"
#include "opcode/segment/reason.h"

namespace sot {

/// What raises instead of running in Python. STRICT_MODE is the middle level, `strict` the last.
enum class Strictness : uint8_t { Lenient, NoFallbacks, NoBreaks };

struct Options {
  bool training = true;
  bool native = true;
  Strictness strictness = Strictness::Lenient;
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

/// What went wrong in a translated call, and where.
struct Event {
  enum Kind : uint8_t { Break, Fallback, Retranslation };
  struct Place {
    Object code;
    int line = 0;
  };
  Kind kind = Break;
  Reason reason;
  std::vector<Place> stack; ///< The innermost frame comes last.

  /// Adds the first line of `code` to the stack, unless it is null.
  void enter(PyCodeObject *code) {
    if (code) stack.push_back({share(code), code->co_firstlineno});
  }
  /// `(kind, category, detail, [(code, line), ...])`
  Object toPython() const;
  /// What is raised where the event is forbidden.
  Object toError() const;
};

/// The code that a user thinks of as that of a callable, such as a module's `forward`; or null.
PyCodeObject *subjectOf(PyObject *callable);

/// Makes an event of that kind an error while the code, or anything that it calls, runs.
void forbid(PyObject *code, Event::Kind kind);

/// Decides when the machine code of a translation is worth its cost.
class Sponsor {
public:
  /// May put off a new segment's plan.
  virtual void prepare(Segment &segment) = 0;
  virtual bool paysFor(const Loop &loop) const = 0;

protected:
  ~Sponsor() = default;
};

class Translation {
public:
  /// Keeps an event, unless it is a break or fallback at a `site` that has had one, or a
  /// retranslation after thousands of events.
  void note(Event event, const void *site);
  /// The reason of the first fallback at a site, or null.
  const Reason *fallbackAt(const void *site) const;
  /// Whether a native loop has taken the place where it happened, or where it runs.
  bool isSuperseded(const Event &event) const;
  bool isSuperseded(const Segment &segment) const;
  /// Whether a break or fallback must raise: by the strictness, or by `forbid`.
  bool forbids(const Event &event) const;

  /// Whether the user has no interest in where segments end.
  bool isLenient() const { return strictness() == Strictness::Lenient && !backend; }
  /// Whether code may be cut up or left to CPython, only because that is faster.
  bool putsSpeedFirst() const { return !settings.translateAll && isLenient(); }
  /// `SOT_VERIFY` could not check them.
  bool compilesLoops() const {
    return options.native && (putsSpeedFirst() || loops.isForced) && !settings.verifiesRegions;
  }
  /// Whether calls would be faster in CPython, and may go there.
  bool gainsNothing() const {
    return (isGivenUp || account.loses(counts.calls)) && putsSpeedFirst();
  }
  /// For a call that would go there: opens a new account if its tensors have grown.
  bool reconsider(PyObject *callable, Objects arguments);

  PyObject *owner = nullptr; ///< The cache object that holds it.
  Options options;
  Object backend; ///< What drives a callable backend, if there is one.
  Counts counts;
  Account account;
  int64_t innerGain = 0; ///< What its inner calls have gained, or promise to.
  Retrial retrial;
  bool isGivenUp = false;     ///< By the global switch, whatever the account says.
  Sponsor *sponsor = nullptr; ///< Without one, all is compiled as soon as it can be.
  SegmentCache cache;
  LoopTable loops{cache.cutLoops};
  std::vector<Event> events;
  llvm::SmallVector<Object, 0> executed; ///< The code objects of `exec` that it translates.
  Object description;                    ///< The reports' own record of it.
  /// For a module's `__call__`, its `forward`: the function that the user knows it by.
  Object forward;

private:
  Strictness strictness() const {
    const bool isRaised = settings.strictMode && options.heedsStrictMode;
    return isRaised ? std::max(options.strictness, Strictness::NoFallbacks) : options.strictness;
  }

  llvm::DenseMap<std::pair<const void *, int>, size_t> sites; ///< Positions in `events`.
};

} // namespace sot
