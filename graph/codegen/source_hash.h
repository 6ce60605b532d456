#pragma once

namespace sot::graph {

/// Tells this compiler from all others. The build makes it of graph/'s sources and LLVM's version.
extern const char *const kSourceHash;

} // namespace sot::graph
