// Reads back what the IRs print, so that a test can be a text. The product only writes them.
#pragma once

#include "graph/module/module.h"
#include "graph/ops/verify.h"

namespace sot::graph::test {

/// These verify what they have read. They throw std::invalid_argument, naming the line.
Graph parse(llvm::StringRef text);
Module parseModule(llvm::StringRef text);

/// The inverse of `dtypeName`.
std::optional<DType> parseDType(llvm::StringRef name);

} // namespace sot::graph::test
