#include "opcode/global/budget.h"

#include "opcode/cpython/watch.h"
#include "opcode/global/estimates.h"
#include "opcode/replay/observer.h"

namespace sot {

namespace {

constexpr int64_t costOfRecording = 15'000, costOfInstruction = 60;
/// A framework's tables. The account is not charged for them.
constexpr int64_t costOfLoading = 1'500'000;
constexpr int64_t costOfEntering = 40, costOfMiss = 200;
/// This fraction of a profit may be risked on other functions.
constexpr int64_t profitPerRisk = 4;
/// A bet may overdraw the account if this many calls would repay it, as those of a model do.
constexpr int64_t callsOfBet = 128;
/// A loop is cut at about this length.
constexpr int64_t mostOps = 2048;
/// For recordings: what they may use before they find tensor work, and in all, in first estimates.
constexpr int64_t stake = 3'000'000, mostOverrun = 8;
/// A function whose callees are translated has only the way to them left to gain.
constexpr int64_t perTranslatedCall = 300;
/// What machine code saves against CPython, for an instruction of a loop.
constexpr int64_t gainPerStep = 2;

/// The translated call that this thread is in. The switch begins no other beneath it.
struct Call {
  Profile *profile = nullptr;
  Translation *translation = nullptr;
  int64_t gainBefore = 0, stepsBefore = 0;
  bool hasMissed = false, records = false;
  int64_t misses = 0;
  int64_t promisedBySegments = 0, lossOfSegments = 0;

  static Call of(Profile &profile, Translation &translation) {
    return {&profile, &translation, translation.account.gain(), translation.loops.profiledSteps};
  }
  int64_t steps() const { return translation->loops.profiledSteps - stepsBefore; }
  int64_t gain() const {
    return translation->account.gain() - gainBefore - promisedBySegments - misses * costOfMiss -
           steps() * costOfStep;
  }
  /// What CPython would have spent on the segments and the profiled loops.
  int64_t lossSoFar() const { return lossOfSegments + steps() * gainPerStep; }
  /// What machine code would have added to the gain, where there is none yet.
  int64_t promised() const { return promisedBySegments + steps() * (costOfStep + gainPerStep); }
};
thread_local Call running;

/// The part of a promise that is left once it has made up for what the translation loses elsewhere.
double netShareOf(const Profile &profile) {
  const bool isRunning = running.profile == &profile;
  const int64_t promised = profile.promised + (isRunning ? running.promised() : 0);
  const int64_t prospect = profile.prospect + (isRunning ? running.gain() + running.promised() : 0);
  if (prospect <= 0 || prospect >= promised) return prospect > 0 ? 1 : 0;
  return static_cast<double>(prospect) / static_cast<double>(promised);
}

void giveUp(Translation &translation) { translation.isGivenUp = !settings.translateAll; }

} // namespace

/// Hears of all recordings beneath a translated call, whether or not they are kept, and says when
/// they get machine code.
class Budget::Meter final : public Observer, public Sponsor {
public:
  static Meter &of(Budget &budget) {
    static Meter meter(budget);
    return meter;
  }

private:
  explicit Meter(Budget &budget) : budget(budget) {}

  void missed(const Activation &) override {
    if (!running.profile) return;
    running.hasMissed = true;
    ++running.misses;
    if (running.profile->funds + std::max<int64_t>(running.gain(), 0) < 0)
      giveUp(*running.translation);
  }

  void recordsInstruction(const Activation &) override {
    if (!running.profile) return;
    const int64_t cost =
        std::exchange(running.hasMissed, false) ? costOfRecording : costOfInstruction;
    running.records = true;
    budget.charge(cost);
    running.profile->funds -= cost;
    running.profile->reviewsAt = 0;
  }

  void compiled(const Segment &segment) override {
    if (!running.profile) return;
    int64_t fresh = 0;
    for (const Region &region : regionsOf(segment))
      for (uint64_t id : region.code->kernelIds()) fresh += budget.kernels.insert(id >> 1).second;
    chargeCompilation(costOfCompiling(segment.tensorCalls, fresh));
  }

  void compiledLoop(const Loop &, const loops::Code &code) override {
    if (running.profile) chargeCompilation(costOfLoop(code.operations));
  }

  void hit(const Segment &segment) override {
    if (!running.profile) return;
    running.lossOfSegments += segment.instructionCount + segment.promise;
    if (segment.plan) return;
    running.promisedBySegments += segment.promise;
    if (segment.runs == 1) running.profile->reviewsAt = 0;
  }

  void prepare(Segment &segment) override {
    if (!running.profile || settings.translateAll) return;
    Profile &profile = *running.profile;
    const int64_t grant = std::min(profile.reserve, segment.tensorCalls * costOfOp);
    profile.reserve -= grant;
    profile.funds += grant;
    if (!isLargeEnoughToCompile(segment)) return;
    segment.promise = promiseOf(segment);
    budget.schedule(profile, segment);
  }

  bool paysFor(const Loop &loop) const override {
    if (!running.profile) return true;
    const Profile &profile = *running.profile;
    constexpr int64_t instructionsPerOp = 2;
    const int64_t cost = costOfLoop(loop.body.count() / instructionsPerOp);
    // Steps do not show all that a loop can gain, as by threads, so a profit may be risked on any.
    if (budget.spent + cost <= running.gain() / profitPerRisk) return true;
    const int64_t allCalls = running.translation->counts.calls;
    const int64_t calls = allCalls - loop.firstCall + 1;
    auto perCall = static_cast<double>(gainPerStep * loop.stepsTaken) / static_cast<double>(calls);
    // While its first call goes on, it is taken to keep the share of the work that it has had.
    if (calls == 1)
      perCall *= std::max(1.0, static_cast<double>(profile.lossPerCall) /
                                   static_cast<double>(1 + running.lossSoFar()));
    return netShareOf(profile) * perCall * static_cast<double>(profile.expectedCalls + allCalls) >=
           static_cast<double>(budget.cautionFor(cost) * cost);
  }

  /// What has yet to be compiled must then clear a higher bar.
  void chargeCompilation(int64_t cost) {
    budget.charge(cost);
    running.profile->lately = {};
    running.translation->cache.forEachSegment([&](Segment &segment) {
      if (!segment.plan && segment.plansFrom > segment.runs)
        budget.schedule(*running.profile, segment);
    });
  }

  Budget &budget;
};

Sponsor &Budget::sponsor() { return Meter::of(*this); }

void Budget::open() { Meter::of(*this).setListening(true); }

void Budget::close() {
  Meter::of(*this).setListening(false);
  *this = {};
}

bool Budget::isInDebt() const { return spent > terms.forLooks; }

bool Budget::affordsTrial(int64_t cost) const { return spent + cost <= terms.forTrials; }

/// The bar rises with the debt, but only so far.
int64_t Budget::cautionFor(int64_t cost) const {
  constexpr int64_t mostCaution = 16;
  return 1 +
         std::clamp<int64_t>((spent - terms.opening) / std::min(cost, terms.step), 0, mostCaution);
}

void Budget::earn(Profile &profile, int64_t gain) {
  profile.funds += gain;
  spent -= gain > 0 && spent < 0 ? gain / profitPerRisk : gain;
}

void Budget::count(Profile &profile, const Work &work) {
  constexpr int64_t mostTensors = 1 << 24;
  ++profile.calls;
  profile.tensorsPerCall = std::min(work.tensors + work.translatedTensors, mostTensors);
  profile.tensors = (work.discoveries > 0 ? 0 : profile.tensors) + profile.tensorsPerCall;
  profile.opsPerCall = std::min(opsOf(work), mostTensors);
  profile.isGlue = work.translatedTensors > work.tensors;
  profile.lossPerCall = work.overhead + work.translatedCalls * perTranslatedCall;
}

bool Budget::admits(Profile &profile, Frame frame) const {
  if (profile.calls >= profile.looksAt && !profile.isGlue) {
    profile.looksAt = 4 * profile.calls;
    profile.elements = elementsNear(frame);
  }
  const int64_t ops = profile.isGlue ? profile.opsPerCall : std::min(profile.opsPerCall, mostOps);
  const int64_t cost = costOfCompiling(ops);
  const int64_t perCall =
      profile.lossPerCall + (profile.isGlue ? 0 : ops * (profile.elements / elementsPerUnit));
  const bool isBet = affordsTrial(cost) || (spent <= terms.opening && perCall >= cost / callsOfBet);
  profile.caution = isBet ? 1 : cautionFor(cost);
  profile.dueAt =
      std::max(isBet ? 0 : (1 + profile.caution * cost / perCall) * profile.tensorsPerCall,
               profile.restsUntil);
  if (profile.tensors < profile.dueAt) return false;
  // The calls that it has had in CPython are taken to be like the latest.
  const int64_t calls =
      std::max<int64_t>(profile.tensors / profile.tensorsPerCall, 1) + (isBet ? callsOfBet : 0);
  profile.expectedCalls = calls;
  profile.funds = isBet ? stake : std::min(cost, stake);
  profile.reserve = std::min(perCall, mostOverrun * cost / calls) * calls;
  profile.reviewsAt = 0;
  return true;
}

/// Runs that were `expected` when the function or loop was admitted count on the terms of that day.
int64_t Budget::runsBeforeCompiling(const Profile &profile, int64_t cost, double promise,
                                    double expected) const {
  constexpr double never = 1e18;
  const double runs = 1 + static_cast<double>(cost) / promise;
  if (expected >= static_cast<double>(profile.caution) * runs) return 0;
  return static_cast<int64_t>(
      std::clamp(static_cast<double>(cautionFor(cost)) * runs - expected, 0.0, never));
}

/// Says when a segment is compiled if the present call goes on for long. Otherwise reviews decide.
void Budget::schedule(const Profile &profile, Segment &segment) const {
  segment.plansFrom = INT64_MAX;
  if (segment.promise == 0) return;
  const int64_t cost = costOfCompiling(segment);
  // It may lie on a rare path of its loop, so a part of the runs that would repay it must be seen.
  constexpr int64_t expectedPerSeen = 32;
  segment.plansFrom =
      std::max(runsBeforeCompiling(profile, cost, static_cast<double>(segment.promise),
                                   profile.expectedIterations),
               1 + cost / segment.promise / expectedPerSeen);
}

/// Lets the next call compile those segments that are worth it, if the whole function can gain.
void Budget::review(Profile &profile, Translation &translation) const {
  constexpr int64_t leastShareOfTrial = 32;
  profile.reviewsAt = profile.replays + 1 + profile.replays / 4;
  if (profile.prospect <= 0) return;
  const double share = netShareOf(profile);
  profile.prospect -= profile.prospect / 2;
  profile.promised -= profile.promised / 2;
  int64_t granted = 0;
  translation.cache.forEachSegment([&](Segment &segment) {
    if (segment.planned || segment.runs == 0 || segment.promise == 0) return;
    const int64_t cost = costOfCompiling(segment);
    const double perCall =
        static_cast<double>(segment.runs) / static_cast<double>(translation.counts.calls);
    const double expected = perCall * static_cast<double>(profile.expectedCalls);
    const double promise = share * static_cast<double>(segment.promise);
    const bool isTrial =
        affordsTrial(granted + cost) &&
        leastShareOfTrial * perCall * promise >= static_cast<double>(profile.lossPerCall);
    if (!isTrial && segment.runs < runsBeforeCompiling(profile, cost, promise, expected)) return;
    segment.plansFrom = 0;
    granted += cost;
    profile.lately = {};
  });
}

int64_t Budget::settle(Profile &profile, Translation &translation,
                       llvm::function_ref<void()> call) {
  constexpr int64_t enoughToJudge = 32, toleratedRecordings = 8;
  running = Call::of(profile, translation);
  call();
  const Call done = std::exchange(running, {});
  if (profile.translation != &translation || !Watcher::current) return 0;
  if (done.records) {
    if (translation.counts.calls > 2 * std::max(profile.replays, toleratedRecordings))
      giveUp(translation);
    return 0;
  }

  const int64_t gain = done.gain() - costOfEntering;
  earn(profile, gain);
  profile.prospect += gain + done.promised();
  profile.promised += done.promised();
  if (settings.translateAll) return gain;
  if (++profile.replays >= profile.reviewsAt) review(profile, translation);

  Profile::Span &lately = profile.lately;
  lately = {lately.calls + 1, lately.gain + gain, lately.promised + done.promised()};
  if (lately.calls < enoughToJudge) return gain;
  if (profile.prospect <= 0) {
    giveUp(translation);
  } else if (lately.gain < 0 && lately.gain + lately.promised > 0) {
    // It gains only with machine code that is not yet due, and CPython is a cheaper place to wait.
    profile.role = Profile::Candidate;
    translation.account.reopen(translation.counts.calls);
    profile.restsUntil = profile.dueAt =
        2 * profile.tensors + enoughToJudge * profile.tensorsPerCall;
  }
  lately = {};
  return gain;
}

int64_t Budget::framesOfLook(int64_t wanted) const {
  constexpr int64_t mostCut = 16;
  return wanted / std::clamp<int64_t>(1 + (spent - terms.forLooks) / terms.step, 1, mostCut);
}

int64_t Budget::lossBeforeLooking() const {
  constexpr int64_t least = 3'000, most = 100'000, debtPerLoss = 512;
  return settings.translateAll ? 0
                               : std::clamp((spent - terms.forLooks) / debtPerLoss, least, most);
}

bool Budget::admitsLoop(RunningLoop &loop, Frame frame, const Iterations &measured,
                        std::optional<double> left) const {
  /// Not all of the loss can be saved.
  constexpr double margin = 2, futurePerPastInDebt = 16;
  const Work &work = measured.work;
  loop.isRerun |= left && loop.left && *left > *loop.left;
  loop.left = left;
  // Callees that do nearly all the work are translated by themselves.
  if (4 * work.delegated > 3 * work.tensors && !settings.translateAll) return false;
  const bool isGlue = work.translatedTensors > work.tensors;
  const int64_t ops = opsOf(work, measured.count);
  const int64_t cost = costOfCompiling(isGlue ? ops : std::min(ops, mostOps));
  const int64_t arrays = isGlue ? 0 : work.tensors - work.scalarBatches;
  // Machine code takes the whole of a loop over elements, with its Python arithmetic.
  const int64_t interpreted = work.isOnElements() ? measured.instructions : 0;
  const auto perSpan =
      static_cast<double>(interpreted + work.overhead + work.translatedCalls * perTranslatedCall +
                          (arrays ? arrays * (elementsNear(frame) / elementsPerUnit) : 0));
  constexpr int64_t leastOverhead = 100; // A span may have had too few scalars to be counted.
  const auto overhead = static_cast<double>(std::max(work.overhead, leastOverhead));
  const double past = static_cast<double>(loop.loss) / overhead;
  double future = measured.spansIn(left);
  // Each run of a loop must be entered anew, so a short one is left to its function.
  constexpr double leastPerRun = 10'000;
  if (left && !measured.isInner && future * perSpan < leastPerRun && !settings.translateAll)
    return false;
  const bool isOpen = !left || loop.mayEndEarly;
  if (isOpen) {
    const double guess = isInDebt() || isGlue ? past : std::max(past, measured.spansIn({}));
    future = left ? std::min(future, guess) : guess;
  }
  if (isInDebt()) future = std::min(future, futurePerPastInDebt * past);

  Profile &profile = loop.profile;
  profile.caution = isInDebt() ? cautionFor(cost) : 1;
  profile.funds = isInDebt() ? std::min(cost, stake) : stake;
  profile.reserve = mostOverrun * cost;
  const bool loads = frameworks().empty() && work.delegated == 0;
  const double needed =
      (margin * static_cast<double>(profile.caution * cost) + (loads ? costOfLoading : 0)) /
      perSpan;
  // A loop of unknown length is looked at again as soon as its past and as much again would do.
  if (const double due = needed / 2 * overhead; isOpen && due < static_cast<double>(loop.dueAt))
    loop.dueAt = std::max(static_cast<int64_t>(due), loop.loss + loop.loss / 2);
  // What a loop has lost promises more only if its end is unknown, or it is run again and again.
  const double spans = future + (isOpen || loop.isRerun ? past : 0);
  constexpr double mostLoss = 1e15;
  profile.lossPerCall = static_cast<int64_t>(std::min(spans * perSpan, mostLoss));
  profile.expectedIterations = spans * static_cast<double>(measured.count);
  return spans >= needed || settings.translateAll;
}

int64_t Budget::settleLoop(Profile &profile, Translation &translation,
                           llvm::function_ref<void()> run) {
  running = Call::of(profile, translation);
  run();
  const Call done = std::exchange(running, {});
  if (Watcher::current) earn(profile, done.gain());
  // Funds may run out on a rare path. CPython then takes that one, and the loop is entered again.
  translation.isGivenUp = false;
  return done.gain() + done.promised() - done.misses * costOfRecording;
}

} // namespace sot
