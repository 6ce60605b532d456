// Records one call of a framework: look at the arguments, let it run, look at the result.
#pragma once

#include "opcode/record/activation.h"
#include "opcode/record/recorder.h"
#include "opcode/tensors/elision.h"

namespace sot {

class TensorCall {
public:
  TensorCall(Recorder &recorder, const OpSpec &spec, PyObject *callable, Arguments arguments)
      : recorder(recorder), spec(spec), callable(callable), arguments(arguments) {}

  /// Before the call. Returns why it cannot be recorded, if so.
  std::optional<Reason> prepare();
  /// Whether it writes memory that existed at the latest exit.
  bool writesLiveIn() const;
  /// After it has raised: whether the guards make sure that it would again.
  bool alwaysRaises() const { return spec.kind == CallKind::Constant && !summary.hasSymbolic; }
  bool hasWritten() const { return !written.empty(); }
  /// Whether the call does work, rather than answer a question.
  bool isStep() const { return spec.kind <= CallKind::State; }

  bool draws() const { return spec.kind == CallKind::Random; }

  /// For an operator whose operands lie on the value stack: the call to make in its place, if any.
  std::optional<Elision> elide();

  /// Where the call is made.
  struct Site {
    uint64_t point = 0;
    Location location;
    const Activation *activation = nullptr;
    bool warns = false;
    bool hasOwnExit = false; ///< It may warn, and an exit has been placed for its exception.
  };
  /// After the call. Gives the value to go on with; null if the result cannot be followed.
  Object commit(const Object &result, const Site &site);
  /// Whether the result was refused only because NumPy has one object for each bool.
  bool metSharedScalar = false;

private:
  void collectWritten(PyObject *value);
  /// Null if there is none. Complex numbers, autocast and CUDA have lowerings of their own.
  Object loweringFor(const ValueCheck &expected) const;
  /// Whether the result is a random Python number that can become a symbolic scalar.
  bool drawsNumber(PyObject *result, const Site &site) const;
  Object commitStep(const Object &result, const Site &site);
  Object commitSizes(const Object &result);
  Object commitConstant(const Object &result);
  bool announceConstant(PyObject *value);
  std::optional<ValueCheck> expect(PyObject *value, SizeEvidence &evidence);
  std::optional<ValueCheck> expectTensor(PyObject *tensor, SizeEvidence &evidence);

  Recorder &recorder;
  OpSpec spec;
  PyObject *callable;
  Arguments arguments;
  Operands operands;
  ArgumentSummary summary;
  llvm::SmallVector<TensorView, 3> views; ///< Of `summary.tensors`, before the call.
  llvm::SmallVector<size_t, 2> written;   ///< Positions in `summary.tensors`.
  PyObject *reused = nullptr;             ///< The argument whose memory the result has taken.
  bool native = false, autocasts = false, isOnlyForCuda = false;
};

} // namespace sot
