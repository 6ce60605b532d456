#pragma once

#include "graph/runtime/executable.h"

#include <llvm/ADT/ArrayRef.h>

#include <optional>

namespace sot {

struct Framework;

/// Unless null, hears of every launch. `times` is what `graph::Arguments` describes.
inline void (*kernelObserver)(const graph::Executable &code, llvm::ArrayRef<int64_t> times,
                              llvm::ArrayRef<int64_t> symbols) = nullptr;

bool runWithoutGil(const graph::Executable &code, const graph::Arguments &arguments);

/// Runs `code` as `framework` would run a kernel: on its threads, and without the GIL if it is
/// long, unless `keepsGil`.
bool launch(const Framework &framework, const graph::Executable &code,
            std::optional<int64_t> fixedWork, graph::Arguments &arguments, bool keepsGil = false);

} // namespace sot
