// What the global switch knows about one code object.
#pragma once

#include "opcode/cpython/frame.h"
#include "opcode/global/work.h"

#include <memory>

namespace sot {

class Translation;
struct RunningLoop;

struct Profile {
  enum Role : uint8_t {
    Sealed,     ///< Nothing beneath it is translated.
    Passing,    ///< It runs in CPython, and what it calls may be translated.
    Candidate,  ///< It is translated once it is hot.
    Translated, ///< It becomes `Passing` if it gains nothing.
  };
  /// A run of calls that made tensors in known code, all beneath one call of the nearest candidate.
  struct Streak {
    uint64_t caller = 0;
    int64_t calls = 0;
    /// A model calls one `forward` for each of its layers, which repeats only if a layer does.
    int64_t repeats = 0;
    const void *receiver = nullptr;
  };
  /// Some translated calls in a row, and what machine code would have added to their gain.
  struct Span {
    int64_t calls = 0, gain = 0, promised = 0;
  };

  Role role = Passing;
  unsigned generation = 0;   ///< See `forgetProfiles`.
  bool makesTensors = false; ///< Itself, or in what it calls.
  Streak streak;
  /// The tensors that it has made while the switch slept, and the count that next wakes it.
  int64_t samples = 0, wakesAt = 1;
  int64_t watched = 0; ///< The calls with tensors that the hook has seen.

  bool entersLoops = false; ///< Whether its loops may be translated while CPython runs them.
  bool isDecoded = false;
  int64_t sampledLoss = 0; ///< The overhead of the tensors that were made close beneath it.
  int64_t heldSamples = 0; ///< Those in its own code that have yet to be credited.
  std::vector<std::shared_ptr<RunningLoop>> loops;

  Object translated; ///< A weak reference, since the collector does not see this.
  Translation *translation = nullptr;

  // The rest is the budget's.
  int64_t calls = 0, tensorsPerCall = 0, lossPerCall = 0; ///< In CPython; those of the latest call.
  int64_t opsPerCall = 0; ///< The tensors again, but with few for any number of scalars.
  /// All that were seen or sampled beneath it since it last led to new code, and how many would
  /// make it worth translating.
  int64_t tensors = 0, dueAt = INT64_MAX;
  bool isGlue = false;               ///< Translated callees make most of those tensors.
  int64_t elements = 0, looksAt = 0; ///< Of its largest tensor, and the call that looks again.
  int64_t restsUntil = 0; ///< The `tensors` before which it does not go back to its translation.
  /// What it was admitted on: the calls that it has had and those that the budget has bet on, or a
  /// running loop's iterations; and how many times over they must pay for a compilation.
  int64_t expectedCalls = 0;
  double expectedIterations = 0;
  int64_t caution = 1;
  /// What is left for its recordings, and what may be added to that as they find tensor work.
  int64_t funds = 0, reserve = 0;
  /// The calls that recorded nothing, and what they would have gained of late, all compiled.
  int64_t replays = 0, prospect = 0, reviewsAt = 0;
  int64_t promised = 0; ///< The part of the prospect that still needs machine code.
  Span lately;

  /// Whether it was translated in vain, though it has enough work to pay for being entered. The
  /// loops that call it would then do no better.
  bool isBarren() const {
    constexpr int64_t muchLoss = 1000;
    return translation && role != Translated && lossPerCall >= muchLoss;
  }
};

/// One of a code object's outermost loops, with those inside it. It has a translation of its own.
struct RunningLoop {
  int head = 0;
  bool mayEndEarly = false; ///< As a solver's does, whose `range` is only a limit.
  /// The overhead that samples have found in it, and how much of that is worth the next look.
  int64_t loss = 0, dueAt = 0;
  /// Where the latest sample found its frame, and how many in a row have.
  int position = -1, samplesThere = 0;
  std::optional<double> left; ///< The iterations that it had to go at the latest look.
  bool isRerun = false;       ///< They have grown between two looks.
  Iterations measured;        ///< What it was admitted on.
  int64_t balance = 0;        ///< What its translated runs have been worth.
  Profile profile{.role = Profile::Candidate};
};

/// Lives as long as the code. Runs no Python, and keeps a pending exception. Null without memory.
Profile *profileOf(Frame frame) noexcept;
/// Makes every profile begin again.
void forgetProfiles();

} // namespace sot
