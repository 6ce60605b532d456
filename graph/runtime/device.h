#pragma once

#include <cstdint>

namespace sot::graph {

/// What a program runs on, and where its tensors lie.
enum class Device : uint8_t { Cpu, Cuda };

} // namespace sot::graph
