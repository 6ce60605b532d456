// How steps come to stay with the framework: for a reason, or through a fault.
#pragma once

#include "opcode/cpython/python.h"

#include <optional>
#include <stdexcept>

namespace sot {

/// Declines as the graph builder and the lowerings do.
inline void need(bool condition, const char *reason) {
  if (!condition) throw std::invalid_argument(reason);
}

/// Nothing if `attempt` succeeds, and otherwise why it declined. Any other error is reported as a
/// fault, but for an interruption or a lack of memory, which pass.
std::optional<std::string> reasonAgainst(llvm::function_ref<void()> attempt);

} // namespace sot
