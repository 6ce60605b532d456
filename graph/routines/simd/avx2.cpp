#ifdef __x86_64__
#define SOT_LANES 8
#define SOT_REGISTERS 16
#include "graph/routines/simd/table.h"

const sot::graph::routines::Simd sot::graph::routines::kAvx2 = kTable;
#endif
