// What SOT_LOG_LEVEL writes to `sys.stderr`.
#pragma once

#include <cstdint>

namespace sot {

void setLogLevel(int64_t level);

} // namespace sot
