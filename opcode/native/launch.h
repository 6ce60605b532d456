#pragma once

#include "graph/runtime/executable.h"

#include <optional>

namespace sot {

struct Framework;

/// Runs `code` as `framework` would run a kernel: on its threads, and without the GIL if it is
/// long, unless `keepsGil`.
bool launch(const Framework &framework, const graph::Executable &code,
            std::optional<int64_t> fixedWork, graph::Arguments &arguments, bool keepsGil = false);

} // namespace sot
