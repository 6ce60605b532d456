// The safety net beneath the cost model, which cannot foresee what the data does to either side.
#pragma once

#include <array>
#include <cstdint>

namespace sot {

/// Now and then times our way to run something against eager's, and leaves the runs to eager's
/// while ours clearly loses. It is only for ways that give the same bits. No account may depend on
/// the outcome, since those also decide about regions that round differently.
class Race {
public:
  /// One run. Most are not timed.
  struct Lap {
    bool isOurs = true;
    Race *timedFor = nullptr;
    int64_t start = 0;

    /// For one that is timed and has succeeded. Only laps of about the same work are compared.
    void finish(int64_t work = 1) const;
  };

  static inline bool isEnabled = true; ///< `SOT_RACES`

  /// Until this is called, every run is ours. `lead` is what ours is thought to save on that
  /// `work`, in nanoseconds.
  void schedule(int64_t firstRun, double lead, int64_t work = 1);
  Lap startLap() { return ++runs < due ? Lap{!lost} : startTimedLap(); }
  bool isLost() const { return lost; }

private:
  Lap startTimedLap();
  bool isAffordable() const;
  void decide();

  int64_t runs = 0, due = INT64_MAX, decidedAt = 0;
  int laps = 0;
  bool lost = false;
  double leadPerWork = 0; ///< Of the side that has the runs.
  /// In the present race: the work of a lap, and the least times of eager's way and of ours.
  double work = 0;
  std::array<double, 2> least{};
};

} // namespace sot
