#pragma once

#include "graph/runtime/executable.h"

#include <bit>

namespace sot::graph {

inline int64_t addressOf(const void *pointer) { return reinterpret_cast<intptr_t>(pointer); }

/// The 8 bytes that a kernel gets for any argument but Code.
inline int64_t valueOf(const LaunchTable::Argument &argument, const int64_t *sizes,
                       const Arguments &arguments, const void *arena) {
  using Argument = LaunchTable::Argument;
  const int64_t value = sizes[argument.value];
  switch (argument.kind) {
  case Argument::Input: return addressOf(arguments.inputs[argument.index]) + value;
  case Argument::Output: return addressOf(arguments.outputs[argument.index]) + value;
  case Argument::Arena: return addressOf(arena) + value;
  case Argument::Scalar: return std::bit_cast<int64_t>(arguments.scalars[argument.index]);
  default: return value;
  }
}

} // namespace sot::graph
