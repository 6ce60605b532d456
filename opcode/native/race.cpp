#include "opcode/native/race.h"

#include "graph/runtime/clock.h"

#include <algorithm>
#include <cmath>

namespace sot {

namespace {

/// The sides take turns in stints, whose first lap fills the caches. The holder, which has had the
/// runs so far, begins.
constexpr int lapsInStint = 3, lapsInRace = 4 * lapsInStint;

/// This leaves out the time that other processes take, and waits for the GIL.
int64_t threadTime() { return graph::nanoseconds(CLOCK_THREAD_CPUTIME_ID); }

} // namespace

void Race::Lap::finish(int64_t work) const {
  constexpr double tolerance = 0.125;
  const auto time = static_cast<double>(threadTime() - start);
  Race &race = *timedFor;
  if (race.work == 0) race.work = static_cast<double>(work);
  if (const double scale = race.work / static_cast<double>(work); std::abs(scale - 1) < tolerance)
    race.least[isOurs] = std::min(race.least[isOurs], time * scale);
}

void Race::schedule(int64_t firstRun, double lead, int64_t work) {
  if (!isEnabled) return;
  leadPerWork = lead / static_cast<double>(work);
  due = firstRun;
}

/// A lap of the challenger may lose a small share of the time since the latest race. The first race
/// has only the cost model's word for the lead, so it comes sooner.
bool Race::isAffordable() const {
  constexpr double share = 1.0 / 1024, firstShare = 1.0 / 32, shareOfCompiling = 1e6;
  constexpr int64_t longestWait = 200;
  if (work == 0) return false;
  const double time = static_cast<double>(runs - decidedAt) * least[!lost];
  if (decidedAt > 0) return leadPerWork * work <= share * time;
  return leadPerWork * work <= firstShare * time + shareOfCompiling || runs > longestWait;
}

void Race::decide() {
  constexpr double clearLoss = 1.03;
  const auto [eager, ours] = least;
  decidedAt = runs;
  if (std::isinf(eager) || std::isinf(ours)) return;
  lost = ours > (lost ? 1 : clearLoss) * eager;
  leadPerWork = std::abs(eager - ours) / work;
}

Race::Lap Race::startTimedLap() {
  constexpr double hopeless = 1.5;
  constexpr int64_t longestRest = 2048;
  if (laps == 0) {
    work = 0;
    least.fill(HUGE_VAL);
  }
  const bool isOver =
      laps == lapsInRace || (laps == lapsInStint + 2 && least[lost] > hopeless * least[!lost]);
  if (isOver) decide();
  if (!isOver && (laps != lapsInStint || isAffordable())) {
    const bool isHolders = laps++ / lapsInStint % 2 == 0;
    return {isHolders != lost, this, threadTime()};
  }
  laps = 0;
  due = runs + std::min(runs, longestRest);
  return {!lost};
}

} // namespace sot
