// Joins a differentiable region to its framework's autograd. The adapter owns the node, and calls
// back with a `run`: a capsule that remembers one forward pass, and may outlive the segment.
#pragma once

#include "opcode/native/region.h"

namespace sot {

/// `Autograd` in `sot/_frameworks/rows.py` documents the fields.
struct Autograd {
  PyObject *lowering = nullptr, *observe = nullptr;
};

void registerAutograd(const Framework &framework, PyObject *description);
/// Null if the framework's gradients are never compiled.
const Autograd *autogradOf(const Framework &framework);

/// The backward pass of a region, and a copy of its calls for when that cannot serve.
struct Backward {
  Backward(const Segment &segment, const Region &region);

  struct Call {
    PyObject *callable, *names;
    Operands arguments;
    llvm::SmallVector<int, 1> targets; ///< For each leaf of the result, a register or -1.
  };
  Pool pool;
  std::vector<Call> calls;
  size_t registerCount;
  std::vector<Region::Input> inputs;
  Operands scalars;
  std::vector<Region::Output> outputs; ///< Their gradients are given to `code` in these layouts.

  Object node;                 ///< The adapter's `Node`.
  std::vector<unsigned> reads; ///< The inputs that `code` reads.
  std::vector<Region::Output> gradients;
  std::unique_ptr<graph::Executable> code;
  std::optional<int64_t> fixedWork;
};

Object makeRun(std::shared_ptr<Backward> backward, llvm::ArrayRef<int64_t> symbols,
               llvm::ArrayRef<double> scalars);

/// False if the framework must record the region's calls one by one at present.
bool mayAttach(const Backward &backward);
/// Gives the outputs, which the region's code has filled, their autograd node.
void attachBackward(const Region &region, Registers &registers, llvm::ArrayRef<double> scalars);

/// The dtype, sizes, strides and gradient flag of each input.
Object inputLayouts(PyObject *run);
/// Makes the outputs from `inputs` with the framework's own calls.
Object runSteps(PyObject *run, Objects inputs);
/// The gradients of the inputs, given `seeds`, those of the outputs. `saved` begins with the inputs
/// that the code reads. None if one of these is not a tensor that the code can read.
Object runBackward(PyObject *run, Objects saved, Objects seeds);

} // namespace sot
