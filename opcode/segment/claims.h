// A segment reads Python objects at its start and writes them at its exit, and other threads run in
// between. So that no update is lost, two replays that write one object take turns.
#pragma once

#include "opcode/segment/operand.h"

namespace sot {

class Claim {
public:
  Claim(llvm::ArrayRef<Operand> written, const Registers &registers) {
    if (!written.empty()) acquire(written, registers);
  }
  Claim(const Claim &) = delete;
  Claim &operator=(const Claim &) = delete;
  ~Claim() {
    if (held) release();
  }

  /// True if another thread had one of the objects. It has had time since, so whatever was read
  /// must be read again.
  bool hadToWait() const { return waited; }

private:
  void acquire(llvm::ArrayRef<Operand> written, const Registers &registers);
  void release();

  bool held = false, waited = false;
};

} // namespace sot
