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

  /// How much overhead a running loop must have had before it is watched.
  int64_t lossBeforeLooking() const;
  /// Whether to translate a loop at whose head the frame stands, with that many iterations `left`.
  bool admitsLoop(RunningLoop &loop, Frame frame, const Iterations &measured,
                  std::optional<double> left) const;
  /// As `settle`, for a run of a loop. Returns what it was worth, or will be once it is compiled.
  int64_t settleLoop(Profile &profile, Translation &translation, llvm::function_ref<void()> run);

  void charge(int64_t cost) { spent += cost; }
  bool isInDebt() const { return !affords(0); }

  /// Begins and ends the counting of what the engine does. Ending forgets all.
  void open();
  void close();

private:
  class Meter;
  bool affords(int64_t cost) const;
  int64_t cautionFor(int64_t cost) const;
  void earn(Profile &profile, int64_t gain);
  void review(Profile &profile, Translation &translation) const;

  int64_t spent = 0; ///< Less what has been earned.
  llvm::DenseSet<uint64_t> kernels;
};

} // namespace sot
