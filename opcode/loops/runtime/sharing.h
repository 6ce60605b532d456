// Shares the iterations of an independent loop among threads.
//
// Each chunk of them runs the loop's machine code on cells of its own. If one leaves early, it and
// the later ones are undone, and the loop goes on alone from there. So all that shows is the same
// either way, and a clock may decide.
#pragma once

#include "opcode/loops/code.h"

#include <llvm/ADT/STLFunctionalExtras.h>

namespace sot::loops {

struct ThreadChoice {
  llvm::function_ref<int()> count;
  /// For tests: even short iterations are done in chunks, and the last chunk first.
  bool isForced = false;
};

/// Does as many of the iterations as is worth it, and brings the run's cells up to date. Gives an
/// exit if the run must end.
std::optional<int> shareIterations(Run &run, ThreadChoice threads);

} // namespace sot::loops
