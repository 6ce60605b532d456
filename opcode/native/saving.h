// What a differentiable region keeps between its passes.
#pragma once

#include "graph/autodiff/partition.h"
#include "opcode/native/autograd.h"
#include "opcode/native/data_flow.h"

namespace sot {

/// Reads an attribute of the adapter's `Fusion` that lists tensors by position.
std::vector<unsigned> positionsIn(PyObject *node, PyObject *name);

/// Sets what `backward` saves, and gives the fastest programs that keep no more bytes than eager
/// does. Declines if there are none.
graph::Passes chooseSaved(const graph::Graph &forward, const DataFlow &flow, Backward &backward);

} // namespace sot
