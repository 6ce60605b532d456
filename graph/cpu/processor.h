#pragma once

#include "graph/codegen/processor.h"
#include "graph/runtime/isa.h"

namespace sot::graph {

/// A processor of the host's architecture.
Processor processorWith(Isa isa);
const Processor &hostProcessor();

} // namespace sot::graph
