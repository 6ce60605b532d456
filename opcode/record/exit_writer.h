// Describes the simulator's present state as an exit.
#pragma once

#include "opcode/record/activation.h"
#include "opcode/record/recorder.h"

namespace sot {

class ExitWriter {
public:
  /// Thrown for an object that an exit cannot make again.
  struct NotMaterializable {
    PyObject *object;
    bool onlyMidway = false; ///< It cannot be published while the segment goes on.
  };

  ExitWriter(Recorder &recorder, bool isLast)
      : recorder(recorder), heap(recorder.heap), isLast(isLast) {}

  /// Each adds an exit to the trace, unless it throws: one that stands before the instruction of
  /// `innermost`, or one that returns.
  /// @{
  void before(Exit::Kind kind, const Activation &first, const Activation &innermost,
              bool closesLoop);
  void returning(PyObject *result);
  /// @}

private:
  void writeEffects();
  void writeStores(Tracked &changed);
  /// Adds a store, to which the actions of `describe` belong.
  void addStore(Store store, llvm::function_ref<void()> describe);
  void commit();
  FrameState describeFrame(const Activation &activation, bool isFirst, bool isWaiting);

  Operand describe(PyObject *object);
  Operand describeVirtual(PyObject *object);
  Operand describeInstance(PyObject *object);
  Operand describeGenerator(PyObject *generator);
  Operand describeIterator(PyObject *iterator);
  void requireSameOrder(PyObject *set);
  void writeDifference(Tracked &changed);
  void writeContents(Operand target, PyObject *container);

  /// Adds an action on `leading` followed by the descriptions of `parts`.
  Operand act(Action::Function function, Operands leading, Objects parts = {});
  /// As `act`, for the action that makes `object`.
  Operand make(PyObject *object, Action::Function function, Objects parts);

  Recorder &recorder;
  Heap &heap;
  const bool isLast;
  Exit exit;
  llvm::DenseMap<PyObject *, Operand> made;
  std::vector<Object> visited; ///< Keeps the addresses in `made` from being used again.
  int depth = 0;
  Store *openStore = nullptr;
};

} // namespace sot
