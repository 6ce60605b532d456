#define SOT_LANES 4
#ifdef __x86_64__
#define SOT_REGISTERS 16
#else
#define SOT_REGISTERS 32
#endif
#include "graph/runtime/library/simd/table.h"

const sot::graph::library::Simd sot::graph::library::kBaseline = kTable;
