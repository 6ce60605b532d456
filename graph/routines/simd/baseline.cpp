#define SOT_LANES 4
#ifdef __x86_64__
#define SOT_REGISTERS 16
#else
#define SOT_REGISTERS 32
#endif
#include "graph/routines/simd/table.h"

const sot::graph::routines::Simd sot::graph::routines::kBaseline = kTable;
