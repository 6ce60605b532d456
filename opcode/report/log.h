// What SOT_LOG_LEVEL writes to `sys.stderr`.
#pragma once

#include <cstdint>

namespace sot {

void setLogLevel(int64_t level);

enum class LogLevel : uint8_t { Events = 1, Cache, Opcodes, Programs }; // TRANSITIONAL
bool logs(LogLevel level);                                              // TRANSITIONAL
template <typename Unused> void logCompiled(const Unused &) {}          // TRANSITIONAL

} // namespace sot
