// Calls that a framework's stand-in makes on behalf of a translated call, with that call's cache.
// They may come after it has returned, as those of a backward pass do.
#pragma once

#include "opcode/record/recorder.h"
#include "opcode/replay/replay.h"

namespace sot {

/// Calls a Python function as the cache's own function would be called, but uncounted.
Object callWithCache(PyObject *cache, PyObject *function, Objects arguments);

/// The same, but it replays nothing. It records the first segment, as if a mode that would break
/// every call were off, and CPython does the rest. Only a `BoundProgram` may run that segment.
Object recordForBinding(PyObject *cache, PyObject *function, Objects arguments,
                        const Waiver &waiver);

/// The program of a segment that serves a whole call and changes nothing, with the values that its
/// guards have read. It can be run at any time, on other tensors of the same layouts.
class BoundProgram : NonCopyable {
public:
  /// Null if no segment's guards hold.
  static std::unique_ptr<BoundProgram> bind(PyObject *cache, PyObject *function, Objects arguments);

  /// If not, none of the following may be called.
  bool isUsable() const;
  /// Makes the segment unusable for good, with a reason for the reports.
  void reject(const std::string &reason);
  /// Lists the tensors that the guards have read. Those of a run take their places.
  Object inputs() const;
  /// Whether the call would still run this program, on these tensors and the same other values.
  bool stillServes(PyObject *function, Objects arguments, Objects tensors);
  /// Lists the tensors that the call makes and returns. None if a step has failed, or a
  /// tensor has another layout. After `finish` they are only good for their history.
  Object run(Objects tensors);
  /// The same without machine code. What a step raises is thrown.
  Object runSteps(Objects tensors) const;
  /// Gives what the call returns, with these in place of the tensors of the latest run. From then
  /// on the program holds no tensor, and nothing else that its steps do not take.
  Object finish(Objects outputs);

private:
  BoundProgram(PyObject *cache, Replay &found, Registers filled);
  bool readsTheSame(const EntryState &state, Objects tensors) const;
  std::optional<Registers> registersWith(Objects tensors) const;
  Object outputsIn(const Registers &filled) const;

  Object cache;
  Entry::Use entry;
  Segment &segment;
  ConstantPool::Pin pin;
  Registers registers, latest; ///< After the guards, and after the latest run.
  bool isFinished = false;
  std::vector<uint32_t> inputRegisters, outputRegisters;
};

} // namespace sot
