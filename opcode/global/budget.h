// The one account from which the global switch pays for the hook, for recording and for compiling.
//
// All amounts are estimates from counts, in units of 10 ns, so that runs repeat. While the account
// has money, it bets on functions that have only just repeated. In debt, a function must first have
// lost in CPython what translating it costs, and more after each bet that has failed.
#pragma once

#include "opcode/global/profile.h"

#include <llvm/ADT/DenseSet.h>

namespace sot {

struct Segment;

constexpr int64_t costOfHook = 20; ///< For each frame.

/// What has happened on one thread. The difference of two tells of one call.
struct Work {
  int64_t tensors = 0, overhead = 0; ///< Made in CPython, and what the framework charged for them.
  int64_t translatedCalls = 0, translatedTensors = 0;
  int64_t discoveries = 0; ///< Of code that leads to tensors.

  Work operator-(const Work &before) const {
    return {tensors - before.tensors, overhead - before.overhead,
            translatedCalls - before.translatedCalls, translatedTensors - before.translatedTensors,
            discoveries - before.discoveries};
  }
};

class Budget {
public:
  /// Notes a call that has run in CPython.
  static void count(Profile &profile, const Work &work);
  /// Whether to translate a function that repeats, from the call that the frame begins.
  bool admits(Profile &profile, Frame frame) const;
  /// Puts off a new segment's machine code, until its own runs or a review justify that.
  static void prepare(Segment &segment);
  /// Makes a translated call, and takes stock. It may give the function up. Returns the gain.
  int64_t settle(Profile &profile, Translation &translation, llvm::function_ref<void()> call);

  void charge(int64_t cost) { spent += cost; }
  bool isInDebt() const { return !affords(0); }

  /// Begins and ends the counting of what the engine does. Ending forgets all.
  void open();
  void close();

private:
  class Meter;
  bool affords(int64_t cost) const;
  void review(Profile &profile, Translation &translation) const;

  int64_t spent = 0; ///< Less what has been earned.
  llvm::DenseSet<uint64_t> kernels;
};

} // namespace sot
