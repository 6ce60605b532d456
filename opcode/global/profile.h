// What the global switch knows about one code object.
#pragma once

#include "opcode/cpython/frame.h"

namespace sot {

class Translation;

struct Profile {
  enum Role : uint8_t {
    Sealed,     ///< Nothing beneath it is translated.
    Passing,    ///< It runs in CPython, and what it calls may be translated.
    Candidate,  ///< It is translated once it is hot.
    Translated, ///< It becomes `Passing` if it gains nothing.
  };
  /// A run of calls that made tensors, all beneath one call of the nearest candidate.
  struct Streak {
    uint64_t caller = 0;
    int64_t calls = 0;
    int64_t translatedCalls = 0; ///< Beneath the latest of them.
  };

  Role role = Passing;
  unsigned generation = 0;   ///< See `forgetProfiles`.
  bool makesTensors = false; ///< Itself, or in what it calls.
  Streak streak;
  /// The tensors that it has made while the switch slept, and the count that next wakes it.
  int64_t samples = 0, wakesAt = 1;

  Object translated; ///< A weak reference, since the collector does not see this.
  Translation *translation = nullptr;

  // The rest is the budget's.
  int64_t calls = 0, tensorsPerCall = 0;
  int64_t elements = 0, looksAt = 0; ///< Of its largest tensor, and the call that looks again.
  int64_t lost = 0;                  ///< What translation would have saved so far.
  int64_t recordings = 0, cost = 0, debt = 0;
};

/// Lives as long as the code. Runs no Python, and keeps a pending exception. Null without memory.
Profile *profileOf(Frame frame) noexcept;
/// Makes every profile begin again.
void forgetProfiles();

} // namespace sot
