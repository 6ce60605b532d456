// A segment reads Python objects at its start and writes them at its exit, and other threads run in
// between. So that no update is lost, replays that write one object take turns, in order of
// arrival.
#pragma once

#include "opcode/python.h"

#include <llvm/ADT/STLFunctionalExtras.h>

namespace sot {

class Claim {
public:
  Claim() = default;
  Claim(const Claim &) = delete;
  Claim &operator=(const Claim &) = delete;
  ~Claim() {
    if (queued) release();
  }

  /// Waits for the other threads' earlier claims on these objects. True if there were any, in which
  /// case whatever was read before must be read again.
  bool acquire(Objects objects);

private:
  bool isBlocked() const;
  void release();

  bool queued = false;
};

/// Waits until no other thread's replay is about to write an object that `matters`.
void awaitReplays(llvm::function_ref<bool(PyObject *)> matters);

} // namespace sot
