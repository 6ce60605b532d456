#include "opcode/replay/replay.h"

#include "opcode/cpython/activity.h"
#include "opcode/cpython/native_thread.h"
#include "opcode/native/planner.h"
#include "opcode/replay/observer.h"

namespace sot {

namespace {

/// Long register files hand their memory on, so that a steady call allocates none.
class RecycledRegisters : public Registers, NonCopyable {
public:
  explicit RecycledRegisters(const Segment *first)
      : isLong(first && (first->layouts.size() > values.capacity() ||
                         first->hints.size() > symbols.capacity())) {
    if (isLong) Registers::operator=(std::move(spare()));
  }
  ~RecycledRegisters() {
    if (!isLong) return;
    // This may run finalisers, which may replay, so it comes first.
    values.clear();
    symbols.clear();
    spare() = std::move(*this);
  }

private:
  /// Guarded by the GIL. It is never destroyed, since other threads may outlive `main`.
  static Registers &spare() {
    static auto *const registers = new Registers;
    return *registers;
  }

  bool isLong;
};

[[gnu::always_inline]] inline void leave(const Entry &entry, Segment &segment,
                                         const Registers &registers, ExitTaken taken,
                                         Replay &outcome) {
  const bool ordinary = taken.exit + 1 == std::ssize(segment.exits);
  if (!ordinary && taken.kind != Exit::Cut && taken.kind != Exit::Fallback) ++segment.failures;
  outcome.segment = &segment;
  outcome.deopt.kind = taken.kind;
  outcome.deopt.value = std::move(taken.exception);
  outcome.deopt.handler = taken.handler;
  if (taken.exit != restart) takeExit(segment.exits[taken.exit], registers, outcome.deopt);
  outcome.gain = (ordinary ? savingsOfReplay(segment, entry.loop.has_value()) : 0) -
                 costOfReplay(segment, outcome.deopt);
  Observer::notify(&Observer::hit, segment);
}

/// Counts as a replay that has returned, so that no account depends on a race.
void leaveToCPython(const Entry &entry, Segment &segment, Replay &outcome) {
  ++segment.runs;
  outcome.segment = &segment;
  outcome.deopt.kind = Exit::Return;
  outcome.gain =
      savingsOfReplay(segment, entry.loop.has_value()) - costOfReplay(segment, outcome.deopt);
  Observer::notify(&Observer::hit, segment);
}

/// Such as a worker's flag that it has started, which compiling would hold back for long.
bool othersAwaitStores(const Segment &segment) {
  return !segment.steps.empty() && hasOtherThreads() &&
         firstStoringExit(segment, restart, segment.steps[0].exitBefore) != noExit;
}

} // namespace

void compile(Segment &segment) {
  if (!isLargeEnoughToCompile(segment) || NativeThread::enter().stackRoom() == StackRoom::None)
    return;
  auto work = [&] {
    plan(segment);
    if (segment.plan) Observer::notify(&Observer::compiled, segment);
  };
  Profiler *timing = profiler();
  timing ? timing->during(Part::Compilation, work) : work();
}

void replay(Entry &entry, const EntryState &state, bool native, Replay &outcome) {
  if (Profiler *timing = profiler()) timing->begin(Part::Guards);
  constexpr int mostConflicts = 3;
  outcome.use = entry.use();
  RecycledRegisters registers(entry.first);
  uint64_t switches = threadSwitches();
  int conflicts = 0;
  size_t passed = 0;    // How many of the next segment's guards are known to hold.
  bool failing = false; // Whether the one after those is known to fail.
  bool triesDeferred = false, hasDeferred = false;
  for (Segment *segment = entry.first; segment;) {
    const bool fitsOptions = !segment->plan || segment->plan->narrowed == settings.narrowsFloats;
    hasDeferred |= segment->deferred;
    if (!failing && !segment->retired && !segment->pool.hasExpired() && fitsOptions &&
        (triesDeferred || !segment->deferred)) {
      const ConstantPool::Pin pin(segment->pool);
      makeRoom(registers, *segment);
      passed = checkGuards(segment->guards, passed, state, registers);
      failing = passed < segment->guards.size();
      const bool recordsNoMore = entry.recordings >= mostRecordingsForSizes;
      if (!failing && !segment->sizeLimits.empty() && !(triesDeferred && recordsNoMore) &&
          exceedsSizeLimits(*segment, registers.symbols)) {
        hasDeferred |= recordsNoMore;
      } else if (!failing && outcome.onlyBinds) {
        *outcome.onlyBinds = registers;
        outcome.segment = segment;
        return;
      } else if (!failing) {
        const bool plans = native && !segment->planned && segment->runs >= segment->plansFrom;
        const bool storesFirst = plans && othersAwaitStores(*segment);
        if (plans && !storesFirst) compile(*segment);
        // Planning takes long, and runs Python code, so what the guards have read may be stale.
        bool startsAgain = plans && !storesFirst && segment->planned;
        if (!startsAgain) {
          if (outcome.mayRace && segment->plan) outcome.lap = segment->plan->race.startLap();
          if (!outcome.lap.isOurs) return leaveToCPython(entry, *segment, outcome);
          ExitTaken taken = runSegment(*segment, registers, switches, entry.feedback, storesFirst);
          ++segment->runs;
          startsAgain = taken.didNothing() && taken.isConflict;
          if (startsAgain && ++conflicts == mostConflicts) taken.kind = Exit::Deoptimize;
          if (!taken.didNothing())
            return leave(entry, *segment, registers, std::move(taken), outcome);
          segment->restarts += !startsAgain;
          segment->deferred |= mostlyRestarts(*segment);
        }
        passed = 0; // The program has released registers.
        if (startsAgain) {
          segment = entry.first;
          switches = threadSwitches();
          continue;
        }
      }
    }
    if (segment->sharedWithNext <= passed) {
      passed = segment->sharedWithNext;
      failing = false;
    }
    segment = segment->next;
    if (!segment && hasDeferred && !std::exchange(triesDeferred, true)) segment = entry.first;
  }
}

} // namespace sot
