#ifdef __x86_64__
#define SOT_LANES 16
#define SOT_REGISTERS 32
#include "graph/runtime/library/simd/table.h"

const sot::graph::library::Simd sot::graph::library::kAvx512 = kTable;
#endif
