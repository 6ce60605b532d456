// Joins a differentiable region to its framework's autograd. The adapter owns the node, and calls
// back with a `run`: a capsule that remembers one forward pass, and may outlive the segment.
#pragma once

#include "graph/autodiff/rereads.h"
#include "opcode/native/region.h"

namespace sot {

/// `Autograd` in `sot/_frameworks/specs.py` documents the fields.
struct Autograd {
  PyObject *lowering = nullptr, *observe = nullptr, *privateTensors = nullptr;
};

void registerAutograd(const Framework &framework, PyObject *description);
/// Null if the framework's gradients are never compiled.
const Autograd *autogradOf(const Framework &framework);

/// The backward pass of a region, and a copy of its calls for when that cannot serve.
struct Backward {
  Backward() = default;
  Backward(const Segment &segment, const Region &region);

  /// Sets `graph` and `gradients` for these inputs of `forward`. A gradient is laid out as its
  /// input, unless that is among the `contiguous` ones.
  void differentiate(const graph::Graph &forward, llvm::ArrayRef<unsigned> edges,
                     llvm::ArrayRef<unsigned> contiguous);
  /// As `graph`, but its calls read the tensors that they save as these are by then.
  graph::Graph withRereads(const graph::Graph &forward, const graph::Rereads &byCall) const;
  /// Sets `code`, and notes which of the `saved` tensors it reads.
  void compile(graph::Graph program);
  std::optional<int> cudaDevice() const { return outputs.front().layout.signature.cudaDevice(); }

  struct Call {
    PyObject *callable, *names;
    uint32_t origin; ///< Of its nodes.
    Operands arguments;
    llvm::SmallVector<int, 1> targets; ///< For each leaf of the result, a register or -1.
  };
  ConstantPool pool;
  std::vector<Call> calls;
  size_t registerCount = 0;
  std::vector<Region::Input> inputs;
  Operands scalars;
  std::vector<Region::Output> outputs; ///< Their gradients are given to `code` in these layouts.

  Object node; ///< The adapter's `Fusion`.
  /// The tensors that a node keeps, as positions among the inputs, the outputs, the workspace, and
  /// an alias of each input.
  std::vector<unsigned> saved;
  std::vector<unsigned> reread;          ///< Those of them that may be written between the passes.
  std::vector<Region::Output> gradients; ///< Each has the position of its input as its target.
  /// Takes the inputs, the outputs' gradients, the `reread` tensors, the outputs and the saved
  /// values.
  std::unique_ptr<graph::Executable> code;
  std::optional<int64_t> fixedWork;
  std::vector<bool> reads; ///< By input of `code`.
  /// One tensor that holds the values which the forward code saves, at these offsets in bytes.
  std::optional<Region::Output> workspace;
  graph::Shape offsets;

  /// As `code`, but it recomputes everything from the inputs.
  graph::Graph graph;
  std::shared_ptr<Backward> higher; ///< The backward pass of `graph`, once one was asked for.
};

Object makeRun(std::shared_ptr<Backward> backward, llvm::ArrayRef<int64_t> symbols,
               llvm::ArrayRef<double> scalars);

/// False if the framework must record the region's calls one by one at present.
bool mayAttach(const Backward &backward);
/// Appends the addresses of the values that the region's code saves. Gives the tensor that holds
/// them, which is None if there are none, and null if it cannot be made.
Object makeWorkspace(Backward &backward, llvm::ArrayRef<int64_t> symbols,
                     llvm::SmallVectorImpl<void *> &addresses);
/// Gives the outputs, which the region's code has filled, their autograd node.
void attachBackward(const Region &region, Registers &registers, const Computed &computed);

/// The dtype, sizes, strides, gradient flag and CUDA device, or None, of each input.
Object inputLayouts(PyObject *run);
/// Makes the outputs from `inputs` with the framework's own calls. After each, `observer` gets
/// a tuple of its arguments and its result, unless it is None.
Object runSteps(PyObject *run, Objects inputs, PyObject *observer);
/// The gradients of the inputs, given the `saved` tensors and `seeds`, the gradients of the
/// outputs. None if one of these is not a tensor that the code can read.
Object runBackward(PyObject *run, Objects saved, Objects seeds);
/// Treats a backward pass as a forward one, whose inputs are the run's inputs and the seeds. Gives
/// its run, and the positions of the inputs that get a gradient and of those that must be saved.
Object differentiateRun(PyObject *run);

} // namespace sot
