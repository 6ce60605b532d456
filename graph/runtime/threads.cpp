#include "graph/runtime/threads.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <sched.h>

namespace sot::graph {
namespace {

/// The whole team turns up, whatever `threads` is: GNU's runtime ends the threads that a smaller
/// team leaves out, and the framework's next call would have to start them again.
void runOnOpenMp(const OpenMp &openMp, int threads, Job job) {
  auto member = [&] {
    if (const int worker = openMp.threadNumber(); worker < threads) job(worker);
  };
  openMp.parallel([](void *data) { (*static_cast<decltype(member) *>(data))(); }, &member, 0, 0);
}

/// While another library's idle threads spin, as OpenBLAS's do, the system finds no free core and
/// leaves a worker on its caller's.
void leaveCore(int core) {
  cpu_set_t allowed;
  if (core < 0 || sched_getcpu() != core || sched_getaffinity(0, sizeof(allowed), &allowed) != 0)
    return;
  cpu_set_t others = allowed;
  CPU_CLR(core, &others);
  if (CPU_COUNT(&others) > 0 && sched_setaffinity(0, sizeof(others), &others) == 0)
    sched_setaffinity(0, sizeof(allowed), &allowed);
}

/// What is left of one worker's items.
class alignas(64) Share {
public:
  void assign(int64_t begin, int64_t end) { left_ = {narrow(begin), narrow(end)}; }

  /// Gives an empty range at the end. Half is left for others, so that all finish together.
  std::pair<int64_t, int64_t> claim(int64_t most, bool isOwner) {
    const std::atomic_ref shared(left_);
    Items seen = shared.load(std::memory_order_relaxed), rest;
    do {
      if (seen.begin == seen.end) return {};
      const uint32_t count = narrow(std::clamp<int64_t>((seen.end - seen.begin) / 2, 1, most));
      rest = isOwner ? Items{seen.begin + count, seen.end} : Items{seen.begin, seen.end - count};
    } while (!shared.compare_exchange_weak(seen, rest, std::memory_order_relaxed));
    return isOwner ? std::pair{seen.begin, rest.begin} : std::pair{rest.end, seen.end};
  }

private:
  struct alignas(8) Items {
    uint32_t begin, end;
  };
  static uint32_t narrow(int64_t value) { return static_cast<uint32_t>(value); }

  Items left_;
};

} // namespace

void parallelFor(int64_t count, int64_t mostAtOnce, int threads, const OpenMp *openMp,
                 FunctionRef<void(int64_t, int64_t, int)> task) noexcept {
  // A share counts in 32 bits, so that one instruction moves either of its ends.
  const int64_t scale = count / UINT32_MAX + 1, items = (count + scale - 1) / scale;
  const int64_t most = std::max<int64_t>(mostAtOnce / scale, 1);
  std::array<Share, kMaxThreads> shares;
  threads = std::clamp(threads, 1, kMaxThreads);
  auto boundary = [&](int64_t share) { return (items * share + threads - 1) / threads; };
  for (int share = 0; share < threads; ++share)
    shares[share].assign(boundary(share), boundary(share + 1));

  const int callersCore = sched_getcpu();
  auto work = [&](int worker) {
    if (worker != 0) leaveCore(callersCore);
    for (int turn = 0; turn < threads;) {
      const auto [begin, end] = shares[(worker + turn) % threads].claim(most, turn == 0);
      if (begin == end)
        ++turn;
      else
        task(begin * scale, std::min(end * scale, count), worker);
    }
  };
  if (openMp)
    runOnOpenMp(*openMp, threads, work);
  else
    runOnPool(threads, work);
}

} // namespace sot::graph
