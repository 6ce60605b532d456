#pragma once

#include "graph/cpu/processor.h"
#include "graph/ir/graph.h"
#include "graph/runtime/executable.h"

namespace sot::graph {

/// Throws std::runtime_error, std::bad_alloc, or std::length_error for too many kernels.
inline std::unique_ptr<Executable> compile(Graph graph, const Target &target) {
  return Executable::compile(std::move(graph), target);
}

/// False where the system forbids executable memory, which a process may begin to at any time.
inline bool canCompile() { return Executable::isPermitted(); }

/// Where machine code is kept between processes; nowhere if empty. No compilation may be running.
void useCacheFolder(const std::string &folder);

} // namespace sot::graph
