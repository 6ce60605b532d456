// Under SOT_MAX_ISA=avx512, a processor that lacks it still runs the loops that were planned for
// 64-byte vectors, in narrower instructions, and compiles them for AVX-512.
#pragma once

#include "graph/ir/graph.h"

namespace sot::graph::test {

inline constexpr unsigned kWideBytes = 64;

bool imitatesAvx512();
/// Does nothing on other architectures than x86-64.
void compileForAvx512(Graph graph, bool floatTraps);

} // namespace sot::graph::test
