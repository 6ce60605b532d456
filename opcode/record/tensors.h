// The tensors of a recording: their registers and layouts, with symbols for sizes that change.
#pragma once

#include "opcode/record/heap.h"

namespace sot {

struct KnownTensor {
  Operand operand;
  const Layout *layout = nullptr;
  int64_t origin = -1; ///< The step that allocated its memory, or -1 if that is live-in.
  bool written = false;
};

/// The axes of arguments that the user has declared to change.
using DeclaredAxes = llvm::SmallDenseMap<PyObject *, uint64_t, 2>;

/// What is known of a call's arguments, from which the sizes of its results are guessed.
struct SizeEvidence {
  llvm::SmallVector<const Layout *, 4> layouts;
  llvm::SmallVector<graph::Dim, 4> integers;
  uint64_t point = 0;
  bool loose = false; ///< An earlier guess was wrong, so every size becomes a symbol.
  bool isView = false;
  bool isSelection = false; ///< A mask decides the first size, which is thus likely to change.
};

class Tensors {
public:
  Tensors(Trace &trace, Heap &heap) : trace(trace), heap(heap) {}

  /// Guards a live-in tensor's layout on its first use. Nothing if it has no plain layout.
  std::optional<KnownTensor> use(PyObject *tensor);
  /// A tensor that a step made. The tensors are not kept alive: every new one is added here, which
  /// overwrites whatever had its address before.
  const KnownTensor *findMade(PyObject *tensor) const;
  void markWritten(PyObject *tensor);
  /// By register. The tensors may be dead.
  llvm::DenseMap<uint32_t, PyObject *> addresses() const;

  /// Gives a step's result a register, and returns what replay must check.
  ValueCheck add(PyObject *tensor, const TensorView &view, int64_t origin,
                 const SizeEvidence &evidence);

  /// Guards, once, what each of these calls gives. A call is a function and its arguments.
  void guardModes(llvm::ArrayRef<PyObject *> modes);

  DeclaredAxes declared;

private:
  /// Guards the settings that matter only to calls on such a tensor.
  void guardModesOf(const Layout &layout);
  Extent inputSize(int64_t size, bool changes);
  void guessSizes(Layout &layout, const TensorView &view, const SizeEvidence &evidence);
  std::optional<graph::Dim> guessSize(int64_t size, bool changes,
                                      const SizeEvidence &evidence) const;
  /// `other` gives a stride that is no multiple of the tensor's own sizes.
  void deriveStrides(Layout &layout, const TensorView &view,
                     llvm::function_ref<Extent(size_t axis, int64_t stride)> other);

  Trace &trace;
  Heap &heap;
  llvm::DenseMap<PyObject *, KnownTensor> inputs, made;
  llvm::SmallVector<PyObject *, 4> guardedModes;
  /// Changing sizes that are equal share a symbol, until a guard finds them different.
  llvm::DenseMap<int64_t, graph::Dim> sizeSymbols;
};

} // namespace sot
