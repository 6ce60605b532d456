#include "opcode/replay/translation.h" // TRANSITIONAL
