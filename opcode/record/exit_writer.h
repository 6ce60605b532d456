// Describes the simulator's present state as an exit.
#pragma once

#include "opcode/record/activation.h"
#include "opcode/record/recorder.h"

namespace sot {

class ExitWriter {
public:
  /// Thrown for an object that an exit cannot make again.
  struct NoRecipe {
    PyObject *object;
  };

  explicit ExitWriter(Recorder &recorder) : recorder(recorder), heap(recorder.heap) {}

  /// An exit that stands before the instruction of `innermost`.
  Exit before(Exit::Kind kind, const Activation &first, const Activation &innermost);
  Exit returning(PyObject *result);

private:
  void writeEffects();
  void requireNoPendingCleanup();
  FrameRecipe describeFrame(const Activation &activation, bool isFirst, bool isWaiting);

  Operand describe(PyObject *object);
  Operand describeLocal(PyObject *object);
  Operand describeInstance(PyObject *object);
  Operand describeFunction(PyObject *function);
  Operand describeGenerator(PyObject *generator);
  Operand describeIterator(PyObject *iterator);
  void requireSameOrder(PyObject *set);
  void writeDifference(const Tracked &changed);
  void writeContents(Operand target, PyObject *container);

  /// Adds an action on `leading` followed by the descriptions of `parts`.
  Operand act(Action::Function function, Operands leading, Objects parts = {});
  /// As `act`, for the action that makes `object`.
  Operand make(PyObject *object, Action::Function function, Objects parts);

  Recorder &recorder;
  Heap &heap;
  Exit exit;
  llvm::DenseMap<PyObject *, Operand> made;
  std::vector<Object> visited; ///< Keeps the addresses in `made` from being used again.
  int depth = 0;
  bool writingEffects = false;
};

} // namespace sot
