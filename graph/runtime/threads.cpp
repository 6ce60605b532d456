#include "graph/runtime/threads.h"

#include <llvm/ADT/StringRef.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <cstring>
#include <dlfcn.h>
#include <link.h>
#include <mutex>
#include <pthread.h>
#include <sched.h>
#include <thread>

namespace sot::graph {
namespace {

/// Runs on each thread that takes part. The caller is worker 0; the others may never turn up.
using Job = llvm::function_ref<void(int worker)>;

/// Tells whether `done` came true within the time that sleeping and waking would take.
bool spinUntil(llvm::function_ref<bool()> done) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::microseconds(200);
  do {
    for (int i = 0; i < 32; ++i) {
      if (done()) return true;
#ifdef __x86_64__
      __builtin_ia32_pause();
#endif
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

class Pool {
public:
  void run(int threads, Job job) {
    const std::unique_lock turn(callerMutex_, std::try_to_lock);
    if (!turn) return job(0);
    grow(threads - 1);
    job_ = job;
    threads_ = threads;
    state_ = kOpen;
    ++round_;
    if (sleepers_ > 0) wake(newRound_);
    job(0);
    // Nobody waits for a worker that has not woken up yet.
    state_ -= kOpen;
    auto allLeft = [&] { return state_ == 0; };
    if (spinUntil(allLeft)) return;
    std::unique_lock lock(sleepMutex_);
    callerSleeps_ = true;
    lastLeft_.wait(lock, allLeft);
    callerSleeps_ = false;
  }

private:
  static constexpr unsigned kOpen = 1U << 30;

  void wake(std::condition_variable &condition) {
    const std::lock_guard lock(sleepMutex_);
    condition.notify_all();
  }

  void grow(int wanted) {
    if (workers_ >= wanted) return;
    // Workers inherit this mask, which leaves signals to the application's threads.
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    try {
      for (; workers_ < wanted; ++workers_) std::thread(&Pool::serve, this, workers_ + 1).detach();
    } catch (const std::exception &) { // NOLINT(bugprone-empty-catch): fewer workers will do.
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

  [[noreturn]] void serve(int worker) {
    for (uint64_t seen = 0;;) {
      auto hasNews = [&] { return round_ != seen; };
      if (!spinUntil(hasNews)) {
        std::unique_lock lock(sleepMutex_);
        ++sleepers_;
        newRound_.wait(lock, hasNews);
        --sleepers_;
      }
      seen = round_;
      unsigned state = state_;
      while (state >= kOpen && !state_.compare_exchange_weak(state, state + 1)) {
      }
      if (state < kOpen) continue;
      if (worker < threads_) job_(worker);
      if (--state_ == 0 && callerSleeps_) wake(lastLeft_);
    }
  }

  std::mutex callerMutex_, sleepMutex_;
  std::condition_variable newRound_, lastLeft_;
  int workers_ = 0, threads_ = 0;
  Job job_;
  /// The number of workers inside the job, plus kOpen while more may enter.
  std::atomic<unsigned> state_ = 0;
  std::atomic<uint64_t> round_ = 0;
  std::atomic<int> sleepers_ = 0;
  std::atomic<bool> callerSleeps_ = false;
};

/// Never destroyed, since its threads outlive static objects.
alignas(Pool) std::byte poolMemory[sizeof(Pool)];
Pool *pool = new (poolMemory) Pool();

/// A forked child has none of the parent's threads. It starts a new pool, and shuns OpenMP, whose
/// runtime would wait for them forever.
bool isForkedChild = false;
[[maybe_unused]] const int forkHandler = pthread_atfork(nullptr, nullptr, [] {
  isForkedChild = true;
  pool = new (poolMemory) Pool();
});

/// GNU's entry points, which Intel's and LLVM's runtimes also have.
struct OpenMp {
  std::atomic<void (*)(void (*)(void *), void *, unsigned, unsigned)> parallel = nullptr;
  std::atomic<int (*)()> threadNumber = nullptr;
  std::atomic<unsigned long long> librariesSeen = 0;

  bool find() {
    if (parallel) return true;
    struct Search {
      OpenMp *self;
      std::array<char, 4096> path;
      bool started = false;
    } search{this};
    dl_iterate_phdr(
        [](dl_phdr_info *library, size_t, void *data) {
          auto &state = *static_cast<Search *>(data);
          if (!std::exchange(state.started, true) &&
              state.self->librariesSeen.exchange(library->dlpi_adds) == library->dlpi_adds)
            return 1;
          const llvm::StringRef name = llvm::StringRef(library->dlpi_name).rsplit('/').second;
          if (!name.starts_with("libgomp") && !name.starts_with("libiomp") &&
              !name.starts_with("libomp"))
            return 0;
          std::strncpy(state.path.data(), library->dlpi_name, state.path.size() - 1);
          return 1;
        },
        &search);
    void *library = search.path[0] ? dlopen(search.path.data(), RTLD_LAZY | RTLD_NOLOAD) : nullptr;
    void *number = library ? dlsym(library, "omp_get_thread_num") : nullptr;
    if (!number) return false;
    threadNumber = reinterpret_cast<decltype(threadNumber)::value_type>(number);
    parallel = reinterpret_cast<decltype(parallel)::value_type>(dlsym(library, "GOMP_parallel"));
    return parallel != nullptr;
  }
} openMp;

void runOnThreads(int threads, Job job) {
  if (isForkedChild || !openMp.find()) return pool->run(threads, job);
  auto enter = [](void *data) { (*static_cast<Job *>(data))(openMp.threadNumber.load()()); };
  openMp.parallel.load()(enter, &job, threads, 0);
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

void parallelFor(int64_t count, int64_t mostAtOnce, int threads,
                 llvm::function_ref<void(int64_t, int64_t, int)> task) noexcept {
  // A share counts in 32 bits, so that one instruction moves either of its ends.
  const int64_t scale = count / UINT32_MAX + 1, items = (count + scale - 1) / scale;
  const int64_t most = std::max<int64_t>(mostAtOnce / scale, 1);
  std::array<Share, kMaxThreads> shares;
  threads = std::clamp(threads, 1, kMaxThreads);
  auto boundary = [&](int64_t share) { return (items * share + threads - 1) / threads; };
  for (int share = 0; share < threads; ++share)
    shares[share].assign(boundary(share), boundary(share + 1));

  const int callersCore = sched_getcpu();
  runOnThreads(threads, [&](int worker) {
    if (worker != 0) leaveCore(callersCore);
    for (int turn = 0; turn < threads;) {
      const auto [begin, end] = shares[(worker + turn) % threads].claim(most, turn == 0);
      if (begin == end)
        ++turn;
      else
        task(begin * scale, std::min(end * scale, count), worker);
    }
  });
}

} // namespace sot::graph
