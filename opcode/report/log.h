// What SOT_LOG_LEVEL writes to `sys.stderr`.
#pragma once

#include "opcode/cpython/settings.h"
#include "opcode/segment/cache.h"

namespace sot {

struct Activation;
struct Event;

/// Each level includes those below it.
enum class LogLevel : uint8_t { Events = 1, Cache, Opcodes, Programs };

inline bool logs(LogLevel level) { return settings.logLevel >= static_cast<int64_t>(level); }

void logEvent(const Event &event);
void logHit(const Entry &entry, const Segment &segment);
void logMiss(const Activation &activation);
void logOpcode(const Activation &activation);
/// The guards and, at its level, the program.
void logRecorded(const Entry &entry, const Segment &segment);
void logCompiled(const Segment &segment);

} // namespace sot
