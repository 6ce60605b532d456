#include "opcode/segment/claims.h"

#include <llvm/ADT/STLExtras.h>
#include <pthread.h>

#include <thread>
#include <vector>

namespace sot {

namespace {

struct Holding {
  PyObject *object;
  Claim *claim;
  pthread_t thread = pthread_self();
  bool granted = false;

  bool isForeign() const { return !pthread_equal(thread, pthread_self()); }
};

/// In order of arrival. The GIL protects it.
std::vector<Holding> &holdings() {
  static auto *const all = [] {
    // The other threads do not exist in a child process.
    pthread_atfork(nullptr, nullptr, [] { holdings().clear(); });
    return new std::vector<Holding>;
  }();
  return *all;
}

} // namespace

bool Claim::isBlocked() const {
  const llvm::ArrayRef<Holding> all = holdings();
  const auto earlier =
      all.take_until([&](const Holding &holding) { return holding.claim == this; });
  return llvm::any_of(earlier, [&](const Holding &other) {
    auto onSameObject = [&](const Holding &holding) {
      return !holding.isForeign() && holding.object == other.object;
    };
    // A thread that is entered again, by a signal handler say, must not wait for its own waiters.
    return other.isForeign() && !other.claim->overtaken &&
           llvm::any_of(all.drop_front(earlier.size()), onSameObject) &&
           (other.granted || llvm::none_of(earlier, onSameObject));
  });
}

bool Claim::sharesObject(PyObject *object) const {
  return llvm::any_of(holdings(), [&](const Holding &holding) {
    return holding.claim == this && holding.object == object;
  });
}

/// Changes for as long as waiting is of use: the processor time of those whose turn it is.
int64_t Claim::progressOfHolders() const {
  int64_t nanoseconds = 0;
  for (const Holding &holding : holdings()) {
    if (!holding.granted) continue;
    // They may be waiting for the replay that this thread has interrupted.
    if (!holding.isForeign()) return 0;
    clockid_t clock{};
    if (timespec used{}; sharesObject(holding.object) &&
                         pthread_getcpuclockid(holding.thread, &clock) == 0 &&
                         clock_gettime(clock, &used) == 0)
      nanoseconds += used.tv_sec * 1'000'000'000 + used.tv_nsec;
  }
  return nanoseconds;
}

bool Claim::acquire(Objects objects) {
  constexpr int mostIdlePolls = 5000;
  queued = true;
  for (PyObject *object : objects) holdings().push_back({object, this});
  bool waited = false;
  int64_t progress = 0;
  for (int idlePolls = 0; idlePolls < mostIdlePolls && isBlocked(); waited = true) {
    const int64_t before = std::exchange(progress, progressOfHolders());
    idlePolls = progress == before ? idlePolls + 1 : 0;
    PyThreadState *state = PyEval_SaveThread();
    std::this_thread::sleep_for(std::chrono::microseconds(50));
    PyEval_RestoreThread(state);
    check(PyErr_CheckSignals());
  }
  for (Holding &holding : holdings())
    if (holding.claim == this)
      holding.granted = true;
    else if (holding.granted && sharesObject(holding.object))
      holding.claim->overtaken = true;
  return waited;
}

void Claim::release() {
  std::erase_if(holdings(), [&](const Holding &holding) { return holding.claim == this; });
}

void awaitReplays(llvm::function_ref<bool(PyObject *)> matters) {
  for (;;) {
    auto found = llvm::find_if(holdings(), [&](const Holding &holding) {
      return holding.granted && !holding.claim->wasOvertaken() && matters(holding.object);
    });
    if (found == holdings().end()) return;
    PyObject *object = found->object;
    Claim().acquire(object);
  }
}

} // namespace sot
