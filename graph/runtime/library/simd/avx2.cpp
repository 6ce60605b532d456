#ifdef __x86_64__
#define SOT_LANES 8
#define SOT_REGISTERS 16
#include "graph/runtime/library/simd/table.h"

const sot::graph::library::Simd sot::graph::library::kAvx2 = kTable;
#endif
