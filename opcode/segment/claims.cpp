#include "opcode/segment/claims.h"

#include <pthread.h>

#include <thread>

namespace sot {

namespace {

struct Holding {
  PyObject *object;
  const Claim *claim;
  std::thread::id thread;
};

/// The GIL protects it.
std::vector<Holding> &holdings() {
  static auto *const all = [] {
    // The other threads do not exist in a child process.
    pthread_atfork(nullptr, nullptr, [] { holdings().clear(); });
    return new std::vector<Holding>;
  }();
  return *all;
}

} // namespace

void Claim::acquire(llvm::ArrayRef<Operand> written, const Registers &registers) {
  const std::thread::id self = std::this_thread::get_id();
  waited = llvm::any_of(holdings(), [&](const Holding &holding) {
    return holding.thread != self && llvm::any_of(written, [&](const Operand &operand) {
             return peek(operand, registers) == holding.object;
           });
  });
  if (waited) {
    PyThreadState *state = PyEval_SaveThread();
    std::this_thread::sleep_for(std::chrono::microseconds(50));
    PyEval_RestoreThread(state);
    check(PyErr_CheckSignals());
    return;
  }
  held = true;
  for (const Operand &operand : written)
    holdings().push_back({peek(operand, registers), this, self});
}

void Claim::release() {
  std::erase_if(holdings(), [&](const Holding &holding) { return holding.claim == this; });
}

} // namespace sot
