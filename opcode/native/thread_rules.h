// Which threads a framework's regions run on. `sot/_frameworks/threads.py` holds the facts.
#pragma once

#include "graph/runtime/executable.h"

namespace sot {

struct Framework;

/// Asks Python for the framework's facts, once. Planning does so, so that launches need not.
void loadThreadRules(const Framework &framework);

/// Sets `threads` and `openMp` by the limits that hold now. It needs the GIL, and runs no bytecode
/// once the rules are loaded.
void chooseThreads(const Framework &framework, const graph::Executable &code,
                   graph::Arguments &arguments);

} // namespace sot
