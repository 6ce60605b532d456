// Which threads a framework's regions run on. `sot/_frameworks/threads.py` holds the facts.
#pragma once

#include "graph/runtime/executable.h"

namespace sot {

struct Framework;

/// How many of the pool's threads the framework's work may take now.
int threadsOfPool(const Framework &framework);

/// Sets `threads` and `openMp` by the limits that hold now. It needs the GIL, and runs no bytecode.
void chooseThreads(const Framework &framework, const graph::Executable &code,
                   graph::Arguments &arguments);

} // namespace sot
