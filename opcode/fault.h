// Faults of the translator itself. The program goes on in Python.
#pragma once

#include <string_view>

namespace sot {

/// Warns, once for each distinct message. Leaves a pending exception as it is.
void reportFault(std::string_view message);

} // namespace sot
