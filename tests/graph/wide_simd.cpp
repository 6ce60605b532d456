// The library kernels' AVX-512 shapes in portable code, so that any machine tests them.

#include "tests/graph/wide_simd.h"

#define SOT_LANES 16
#define SOT_REGISTERS 32
#pragma GCC diagnostic ignored "-Wpsabi"
#include "graph/runtime/library/simd/table.h"

const sot::graph::library::Simd sot::graph::test::kWideSimd = library::kTable;
