// A real interpreter frame. The simulator works on these, so tracebacks, `sys._getframe` and
// deoptimising need no conversion.
#pragma once

#include "opcode/cpython/instruction.h"
#include "opcode/cpython/objects.h"

struct _PyInterpreterFrame; // NOLINT(bugprone-reserved-identifier): CPython's name.

namespace sot {

class Frame {
public:
  explicit Frame(_PyInterpreterFrame *raw) : raw(raw) {}

  _PyInterpreterFrame *address() const { return raw; }

  /// The frame of a generator that has not finished.
  static Frame ofGenerator(PyObject *generator);

  PyObject *function() const;
  PyCodeObject *code() const;
  PyObject *globals() const;
  PyObject *builtins() const;
  /// The namespace of module-level code, which is often its globals. Null in a function.
  PyObject *locals() const;
  /// The generator that owns the frame, or null.
  PyObject *generator() const;

  /// Slots are the locals followed by the value stack. Any of them may be null.
  int slotCount() const;
  PyObject *slot(int index) const;
  Object exchangeSlot(int index, Object value);
  void push(Object value);
  Object pop();
  /// From 3.14, makes a stack slot borrow from a variable with the same value, as CPython's own
  /// loads do. For one instruction only, since the variable must outlive it.
  void borrowFromVariable(int depth);
  PyObject *peek(int depth) const { return slot(slotCount() - depth); }
  void drop(int count) {
    while (count-- > 0) pop();
  }
  /// Replaces all slots.
  void assign(llvm::MutableArrayRef<Object> values);

  /// From 3.15 CPython walks a sequence by an index on the stack. This gives each such loop an
  /// iterator instead. The frame must stand at the head of a loop.
  void makeIterators();

  /// The index of the instruction that a running frame is in.
  int runningIndex(const DecodedCode &code) const;
  /// The index of the instruction that a new or suspended frame runs next.
  int nextIndex(const DecodedCode &code) const;
  /// The index of the instruction at which an exception thrown into the frame is raised.
  int throwIndex(const DecodedCode &code) const;
  /// Shows the instruction in tracebacks and line numbers.
  void pointAt(const Instruction &instruction);
  /// Makes the instruction the one that CPython runs next.
  void resumeAt(const Instruction &instruction);
  /// The position that a handler receives, and RERAISE puts back.
  Object position() const;
  void restorePosition(PyObject *position);
  /// Adds this frame to the traceback of the pending exception.
  void addToTraceback();

  /// Makes this the thread's current frame. False with a RecursionError, still linked.
  bool link();
  void unlink();

  /// Each of these ends the hook's work on an unlinked frame, and gives what the hook returns.
  /// @{
  /// A null result stands for the pending exception.
  PyObject *finish(Object result);
  PyObject *suspend(Object yielded);
  /// Lets CPython run the rest.
  PyObject *evaluate(bool throwing);
  /// @}

private:
  _PyInterpreterFrame *raw;
};

/// A frame that runs nothing, and stands on the stack for those who look at their caller.
Object makeShadowFrame(PyCodeObject *code, PyObject *globals);

/// Makes a frame from `makeShadowFrame` the thread's current one, or a copy if it is in use.
class ShadowScope : NonCopyable {
public:
  enum Position : uint8_t { AboveCurrent, InsteadOfCurrent };

  ShadowScope(PyObject *shadow, const Instruction *instruction, Position position = AboveCurrent);
  ~ShadowScope();

private:
  _PyInterpreterFrame *raw, *covered;
};

enum class GeneratorState : uint8_t { Created, Suspended, Running, Finished };
GeneratorState generatorState(PyObject *generator);
void markSuspended(PyObject *generator);

/// Replaces the exception that the thread is handling. None stands for no exception.
Object exchangeHandledException(Object exception);

/// How many more Python frames the thread may enter.
int recursionRemaining();
/// Whether a debugger, profiler or coverage tool watches this thread.
bool isTraced();

} // namespace sot
