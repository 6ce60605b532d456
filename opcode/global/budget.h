// The one account from which the global switch pays for the hook, for recording and for compiling.
//
// All amounts are estimates from counts, in units of 10 ns, so that runs repeat. While the account
// has money, it bets on functions that have only just repeated. Otherwise a function must first
// have lost in CPython what translating it costs, and more after each bet that has failed.
#pragma once

#include "opcode/global/profile.h"

#include <llvm/ADT/DenseSet.h>

namespace sot {

struct Segment;
class Sponsor;

constexpr int64_t costOfHook = 30; ///< For each frame.

class Budget {
public:
  /// Notes a call that has run in CPython.
  static void count(Profile &profile, const Work &work);
  /// Whether to translate a function that repeats, from the call that the frame begins.
  bool admits(Profile &profile, Frame frame) const;
  /// Puts off a translation's machine code, until what that would save justifies it.
  Sponsor &sponsor();
  /// Makes a translated call, and takes stock. It may give the function up, or make it a candidate
  /// again. Returns the gain.
  int64_t settle(Profile &profile, Translation &translation, llvm::function_ref<void()> call);

  /// Cuts down the frames of a look through the hook, as the debt grows.
  int64_t framesOfLook(int64_t wanted) const;
  /// How much overhead a running loop must have had before it is watched.
  int64_t lossBeforeLooking() const;
  /// Whether to translate a loop at whose head the frame stands, with that many iterations `left`.
  bool admitsLoop(RunningLoop &loop, Frame frame, const Iterations &measured,
                  std::optional<double> left) const;
  /// As `settle`, for a run of a loop. Returns what it was worth, or will be once it is compiled.
  int64_t settleLoop(Profile &profile, Translation &translation, llvm::function_ref<void()> run);

  /// For programs whose framework alone takes seconds to import, and whose kernels are costly.
  void expectModels() { terms = forModels; }

  void charge(int64_t cost) { spent += cost; }
  bool isInDebt() const;

  /// Begins and ends the counting of what the engine does. Ending forgets all.
  void open();
  void close();

private:
  class Meter;
  struct Terms {
    /// The account opens with the last amount. Up to the first may go to anything that repeats, and
    /// up to the second to long looks. The rest is kept for what promises to repay it.
    int64_t forTrials, forLooks, opening;
    /// So much more debt raises the bar for even the largest function.
    int64_t step;
  };
  static constexpr Terms forArrays{2'500'000, 3'500'000, 5'000'000, 500'000},
      forModels{7'000'000, 8'000'000, 10'000'000, INT64_MAX};

  bool affordsTrial(int64_t cost) const;
  int64_t cautionFor(int64_t cost) const;
  int64_t runsBeforeCompiling(const Profile &profile, int64_t cost, double promise,
                              double expected) const;
  void schedule(const Profile &profile, Segment &segment) const;
  void earn(Profile &profile, int64_t gain);
  void review(Profile &profile, Translation &translation) const;

  Terms terms = forArrays;
  int64_t spent = 0; ///< Less what has been earned.
  llvm::DenseSet<uint64_t> kernels;
};

} // namespace sot
