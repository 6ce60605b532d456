#include "opcode/segment/claims.h"

#include <llvm/ADT/STLExtras.h>
#include <pthread.h>

#include <thread>
#include <vector>

namespace sot {

namespace {

struct Holding {
  PyObject *object;
  const Claim *claim;
  std::thread::id thread = std::this_thread::get_id();
  bool granted = false;

  bool isForeign() const { return thread != std::this_thread::get_id(); }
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
    return other.isForeign() && llvm::any_of(all.drop_front(earlier.size()), onSameObject) &&
           (other.granted || llvm::none_of(earlier, onSameObject));
  });
}

bool Claim::acquire(Objects objects) {
  queued = true;
  for (PyObject *object : objects) holdings().push_back({object, this});
  bool waited = false;
  for (; isBlocked(); waited = true) {
    PyThreadState *state = PyEval_SaveThread();
    std::this_thread::sleep_for(std::chrono::microseconds(50));
    PyEval_RestoreThread(state);
    check(PyErr_CheckSignals());
  }
  for (Holding &holding : holdings()) holding.granted |= holding.claim == this;
  return waited;
}

void Claim::release() {
  std::erase_if(holdings(), [&](const Holding &holding) { return holding.claim == this; });
}

void awaitReplays(llvm::function_ref<bool(PyObject *)> matters) {
  for (;;) {
    auto found = llvm::find_if(holdings(), [&](const Holding &holding) {
      return holding.granted && holding.isForeign() && matters(holding.object);
    });
    if (found == holdings().end()) return;
    PyObject *object = found->object;
    Claim().acquire(object);
  }
}

} // namespace sot
