// Which functions the global switch translates, and which it gives up.
//
// All amounts are estimates in interpreted instructions. A program may run up a small debt with
// functions that have only just repeated. Past that, a function must first have lost in CPython
// about as much as translating it costs, so no choice is much worse than the best one.
#pragma once

#include "opcode/global/profile.h"

namespace sot {

class Budget {
public:
  /// Notes a call that has made `tensors`, for which the framework has charged `overhead`.
  static void count(Profile &profile, int64_t tensors, int64_t overhead);
  /// Whether the call that the frame begins should be translated.
  bool isHot(Profile &profile, Frame frame) const;
  /// Takes stock after a translated call. False if the function should go back to CPython.
  bool keeps(Profile &profile, PyCodeObject *code);

private:
  int64_t debt = 0;
};

} // namespace sot
