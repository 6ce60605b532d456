// A segment reads Python objects at its start and writes them at its exit, and other threads run in
// between. So that no update is lost, replays that write one object take turns, in order of
// arrival. Eager code would not wait, so a replay that cannot go on is overtaken instead: one that
// its own thread has interrupted, or whose thread sleeps in a finaliser or a hook.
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
  /// Whether a later claim on one of the objects has been granted meanwhile.
  bool wasOvertaken() const { return overtaken; }

private:
  bool isBlocked() const;
  bool sharesObject(PyObject *object) const;
  int64_t progressOfHolders() const;
  void release();

  bool queued = false, overtaken = false;
};

/// Waits until no replay is about to write an object that `matters`.
void awaitReplays(llvm::function_ref<bool(PyObject *)> matters);

} // namespace sot
