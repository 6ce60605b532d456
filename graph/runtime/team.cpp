#include "graph/runtime/team.h"

#include "graph/runtime/float_flags.h"
#include "graph/runtime/threads.h"

#include <algorithm>
#include <atomic>

namespace sot::graph {

bool Team::share(int64_t count, int64_t mostAtOnce,
                 FunctionRef<bool(int64_t, int64_t, int)> task) const {
  mostAtOnce = std::min(mostAtOnce, std::max<int64_t>((count + polls - 1) / polls, 1));
  auto attempt = [&](int64_t begin, int64_t end, int worker) {
    return !(cancellation && cancellation->poll(worker)) && task(begin, end, worker);
  };
  if (threads == 1 || count == 1) {
    bool succeeded = true;
    for (int64_t begin = 0; begin < count; begin += mostAtOnce)
      succeeded &= attempt(begin, std::min(begin + mostAtOnce, count), 0);
    return succeeded;
  }
  std::atomic<bool> failed = false;
  // Workers take on the caller's rounding and flushing modes, so that it does not matter who runs
  // what.
  const FloatMode mode = floatMode();
  parallelFor(count, mostAtOnce, threads, openMp, [&](int64_t begin, int64_t end, int worker) {
    const FloatMode own = floatMode();
    setFloatMode(mode);
    if (worker != 0 && traps != 0) clearTraps(traps);
    if (!attempt(begin, end, worker) || (traps != 0 && (raisedTraps() & traps) != 0)) failed = true;
    setFloatMode(own);
  });
  return !failed;
}

} // namespace sot::graph
