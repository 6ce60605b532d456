#ifdef __x86_64__
#define SOT_LANES 16
#define SOT_REGISTERS 32
#include "graph/routines/simd/table.h"

const sot::graph::routines::Simd sot::graph::routines::kAvx512 = kTable;
#endif
