// The profiler behind the reports. A *step* is one call of a translated function, with all that it
// calls.
#pragma once

#include "opcode/report/timeline.h"

namespace sot {

/// How much a step's records say about its subgraphs.
enum class Detail : uint8_t { NewSubgraphs, AllSubgraphs, Tensors };

/// After each step, `listener(begin, end, (totals, spans), records)` is called. None stops that.
void listenToSteps(PyObject *listener, Detail detail);

} // namespace sot
