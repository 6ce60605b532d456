#include "graph/runtime/threads.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <mutex>
#include <pthread.h>
#include <sched.h>
#include <thread>
#include <vector>

namespace sot::graph {
namespace {

/// Tells whether `done` came true within the time that sleeping and waking would take.
bool spinUntil(FunctionRef<bool()> done) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::microseconds(200);
  do {
    for (int i = 0; i < 32; ++i) {
      if (done()) return true;
#ifdef __x86_64__
      __builtin_ia32_pause();
#elif defined(__aarch64__)
      asm volatile("yield");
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
    followCallersAffinity();
    if (threads_.exchange(threads) < threads) wake(moreWanted_);
    grow(threads - 1);
    job_ = job;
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

  /// Ends the workers, unless they are busy. The next run starts new ones.
  void dismiss() {
    const std::unique_lock turn(callerMutex_, std::try_to_lock);
    if (!turn || workers_.empty()) return;
    isDismissed_ = true;
    ++round_;
    wake(newRound_);
    wake(moreWanted_);
    for (std::thread &worker : workers_) worker.join();
    workers_.clear();
    isDismissed_ = false;
  }

private:
  static constexpr unsigned kOpen = 1U << 30;

  void wake(std::condition_variable &condition) {
    const std::lock_guard lock(sleepMutex_);
    condition.notify_all();
  }

  /// `sched_setaffinity(0, ...)` moves only the thread that calls it.
  void followCallersAffinity() {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0 || CPU_EQUAL(&allowed, &affinity_))
      return;
    affinity_ = allowed;
    for (std::thread &worker : workers_)
      pthread_setaffinity_np(worker.native_handle(), sizeof(allowed), &allowed);
  }

  void grow(int wanted) {
    if (std::ssize(workers_) >= wanted) return;
    // Workers inherit this mask, which leaves signals to the application's threads.
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    try {
      while (std::ssize(workers_) < wanted) {
        workers_.emplace_back(&Pool::serve, this, static_cast<int>(workers_.size()) + 1);
        pthread_setname_np(workers_.back().native_handle(), "sot-worker");
      }
    } catch (const std::exception &) { // NOLINT(bugprone-empty-catch): fewer workers will do.
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

  void serve(int worker) {
    for (uint64_t seen = 0;;) {
      // Under a lower limit, those that are left over must not even spin.
      if (worker >= threads_) {
        std::unique_lock lock(sleepMutex_);
        moreWanted_.wait(lock, [&] { return worker < threads_ || isDismissed_; });
      }
      if (isDismissed_) return;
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
  std::condition_variable newRound_, moreWanted_, lastLeft_;
  std::vector<std::thread> workers_;
  cpu_set_t affinity_{};
  Job job_;
  /// The number of workers inside the job, plus kOpen while more may enter.
  std::atomic<unsigned> state_ = 0;
  std::atomic<uint64_t> round_ = 0;
  std::atomic<int> threads_ = 0, sleepers_ = 0;
  std::atomic<bool> callerSleeps_ = false, isDismissed_ = false;
};

/// Never destroyed, since its threads outlive static objects.
alignas(Pool) std::byte poolMemory[sizeof(Pool)];
Pool *pool = new (poolMemory) Pool();

/// From 3.12, Python warns of a fork in a process that has other threads, so ours end before one.
[[maybe_unused]] const int poolForkHandler =
    pthread_atfork([] { pool->dismiss(); }, nullptr, [] { pool = new (poolMemory) Pool(); });

} // namespace

void runOnPool(int threads, Job job) { pool->run(threads, job); }

} // namespace sot::graph
