#include "opcode/replay/cache.h" // TRANSITIONAL
