// The semantics of instructions, and of the protocols behind them, on real values.
//
// Each operation below always does what CPython would. While a recording is on, it also tells the
// recorder; where it cannot, it first ends the recording with `control.breakHere`.
#pragma once

#include "opcode/record/control.h"

namespace sot {

/// While a recording is on, it is the listener, and picks the frames that are inlined.
/// The C function `with_cache(function, *args)`. It is a graph break, at which `function` gets the
/// cache of the translated call before the other arguments. In CPython it gets None.
PyObject *cacheLender();
/// Calls the first of the arguments, with `first` in its place.
PyObject *callWithFirst(PyObject *first, Objects arguments);

class Simulator final : public FrameListener {
public:
  /// Whoever runs the frames.
  class Host {
  public:
    /// Runs the frame of a call that the recording follows. It is `opaque` if C code waits for it.
    virtual PyObject *runInlined(Frame frame, bool opaque, bool throwing) noexcept = 0;
    /// Runs the new frame of code that `exec` was given. No recording is on.
    virtual PyObject *runExecuted(Frame frame) noexcept = 0;
    /// Does what `cacheLender` does, with the Python object that owns the segments.
    virtual PyObject *lendCache(Objects arguments) = 0;
    /// Under `settings.reporting`, makes a call of a framework's `op` that no replay makes.
    virtual PyObject *timeFrameworkCall(PyObject *op, PyObject *callable, Arguments arguments) = 0;

  protected:
    ~Host() = default;
  };

  Simulator(CallStack &stack, RecordingControl &control, Host &host)
      : control(control), stack(stack), host(host) {}

  /// Runs the present instruction. Moving on to the next, or to a jump's target, is the host's job.
  Flow execute(Activation &activation);
  PyObject *onFrame(Frame frame, bool throwing) noexcept override;

  RecordingControl &control;
  bool recording() const { return control.isOn(); }
  Recorder &recorder() { return control.recorder(); }
  Heap &heap() { return recorder().heap; }
  Scalars &scalars() { return recorder().scalars; }
  void advance() { stack.advance(); }
  /// While a recording is on, these guard a value as `Heap` does, or else break.
  void requireItems(PyObject *container, const char *operation) {
    if (recording()) control.require(heap().guardItems(container), operation, container);
  }
  void requireDeep(PyObject *value, Look look, const char *operation) {
    if (recording()) control.require(heap().guardDeep(value, look), operation, value);
  }

  // Calls: calls.cpp

  Object call(PyObject *callable, Arguments arguments = {}, Tail tail = {});
  /// Calls a class attribute as a method of `self`.
  Object callMethod(PyObject *method, PyObject *self, Arguments arguments = {}, Tail tail = {});
  /// Calls C code whose arguments the caller has made safe. It must not run Python code.
  Object callNative(PyObject *callable, Arguments arguments);
  /// Calls a pure C function of values. With symbolic scalars among them, replay calls it too.
  Object fold(PyObject *callable, Arguments arguments, Look look = Look::Text);
  Object callOp(const OpSpec &spec, PyObject *callable, Arguments arguments);
  /// What `type.__call__` does.
  Object construct(PyTypeObject *type, Arguments arguments, Tail tail);
  static void requireNoResult(PyObject *ofInitialiser);
  /// Breaks, and calls for real.
  Object callUnknown(PyObject *callable, Arguments arguments);

  // Attributes: attributes.cpp

  Object getAttribute(PyObject *object, PyObject *name, Tail tail = {});
  /// Null in place of an AttributeError.
  Object findAttribute(PyObject *object, PyObject *name);
  /// A null value deletes.
  void setAttribute(PyObject *object, PyObject *name, PyObject *value, Tail tail = {});
  /// What the C `__getattribute__` given by `slot` does; null if nothing is found.
  Object getThroughSlot(void *slot, PyObject *object, PyObject *name, Tail tail);
  void setGeneric(PyObject *object, PyObject *name, PyObject *value, Tail tail);
  /// A special method, looked up on the class; null if there is none.
  Object special(PyObject *object, PyObject *name);
  /// As `special`, but null unless it is written in Python.
  Object pythonMethod(PyObject *object, PyObject *name);
  /// What a class attribute gives when it is read through `object`, or through `type` if that is
  /// null.
  Object bind(PyObject *attribute, PyObject *object, PyTypeObject *type, Tail tail = {});

  // Operators: operators.cpp

  Object operate(Operator op, Objects operands, Tail tail = {});
  bool truth(PyObject *value);
  Object length(PyObject *value);
  bool contains(PyObject *container, PyObject *item);
  /// Identity or equality, as containers compare their items.
  bool matches(PyObject *left, PyObject *right);
  bool identical(PyObject *left, PyObject *right);
  Object toText(PyObject *converter, PyObject *value, PyObject *spec = nullptr);

  // Iteration: iteration.cpp

  Object iterate(PyObject *iterable);
  /// Through the C `__iter__` given as `method`, or else the object's own.
  Object iterateNatively(PyObject *method, PyObject *iterable);
  /// Null when the iterator is exhausted.
  Object next(PyObject *iterator);
  /// A new list of an iterable's items, but no more than `limit`.
  Object drain(PyObject *iterable, Py_ssize_t limit = PY_SSIZE_T_MAX);
  /// A dict, known to the recorder, of the items of a mapping.
  Object dictOf(PyObject *mapping);

  // Classes: patterns.cpp

  /// `isinstance` or `issubclass`, by whether `hook` is `__instancecheck__` or `__subclasscheck__`.
  bool isAmong(PyObject *subject, PyObject *classes, PyObject *hook);
  /// Guards against a class being registered with an abstract base class.
  void guardAbstractClasses();

  // Variables: variables.cpp

  /// The arguments that `super()` takes from the present frame; nulls if they are not there.
  std::pair<Object, Object> implicitSuper();

private:
  // instructions.cpp
  Flow executeCall(Frame frame, const Instruction &instruction);
  Flow executeUnpackedCall(Frame frame, const Instruction &instruction);
  Flow executeIteration(Frame frame, const Instruction &instruction);

  // displays.cpp
  Flow executeDisplay(Frame frame, const Instruction &instruction);
  Flow executeUpdate(Frame frame, const Instruction &instruction);
  Flow executeUnpack(Frame frame, const Instruction &instruction);
  Flow makeFunction(Frame frame, const Instruction &instruction);

  // variables.cpp
  Flow executeVariable(Activation &activation);
  Object cellContents(PyObject *cell);
  Object findName(Objects scopes, PyObject *name);
  static bool isExec(PyObject *callable);
  /// Breaks, and offers the frame of the code to the host.
  Object callExec(PyObject *exec, Arguments arguments);
  Object lendCache(Arguments arguments);
  Object closureOf(PyObject *function);

  // exceptions.cpp, patterns.cpp, imports.cpp
  Flow executeException(Frame frame, const Instruction &instruction);
  Flow executeRaise(Frame frame, const Instruction &instruction);
  Flow executeMatch(Frame frame, const Instruction &instruction);
  Object matchClass(PyObject *subject, PyObject *type, int positional, PyObject *names);
  Object matchKeys(PyObject *subject, PyObject *keys);
  Flow executeImport(Frame frame, const Instruction &instruction);
  Object importedModule(Frame frame, PyObject *name, PyObject *names, PyObject *level);

  // calls.cpp
  /// Guards what the function's frame will start with, or else breaks.
  void enterFunction(PyObject *function, Arguments arguments);
  Object callFunction(PyObject *function, Arguments arguments, Tail tail);
  /// The Python function to which a framework's C function will hand the call; or null.
  Object findOverride(const OpSpec &spec, PyObject *callable, Arguments arguments);
  Object callOverridden(PyObject *hook, PyObject *callable, Arguments arguments);
  Object callOther(PyObject *callable, Arguments arguments, Tail tail);
  Object callWithSelf(PyObject *callable, PyObject *self, Arguments arguments, Tail tail);
  PyObject *callFramework(PyObject *callable, Arguments arguments);

  // attributes.cpp
  Object lookUp(PyObject *object, PyObject *name, Tail tail);
  /// What `object.__getattribute__` does, or with `asClass` that of `type`.
  Object getGeneric(PyObject *object, PyObject *name, Tail tail, bool asClass = false);
  Object getFromSuper(PyObject *super, PyObject *name, Tail tail);
  Object readNativeAttribute(PyObject *descriptor, PyObject *object);
  void writeNativeAttribute(PyObject *descriptor, PyObject *object, PyObject *value);
  bool isDataDescriptor(PyObject *attribute);

  // operators.cpp
  Object operateOnTensors(Operator op, Objects operands);
  Object operateNatively(Operator op, PyObject *left, PyObject *right);
  Object compareNatively(Operator op, PyObject *left, PyObject *right);
  Object dispatch(Operator op, PyObject *left, PyObject *right);
  Object subscript(Operator op, Objects operands, Tail tail);

  // iteration.cpp
  Object rowsOf(PyObject *array, bool atOnce);

  CallStack &stack;
  Host &host;
  int callDepth = 0;
  PyObject *awaitedFunction = nullptr;
};

/// The top `count` values, the deepest first.
inline ObjectList topOf(Frame frame, int count) {
  ObjectList values;
  for (int depth = count; depth > 0; --depth) values.push_back(frame.peek(depth));
  return values;
}

/// Puts a result in the place of its inputs, which is how most instructions end.
inline Flow replace(Frame frame, int inputs, Object value) {
  frame.drop(inputs);
  frame.push(std::move(value));
  return Flow::Next;
}

/// As `replace`, for a result that fills the two slots of a call.
inline Flow replaceByCallable(Frame frame, int inputs, Object callable) {
  frame.drop(inputs);
  if (!nullIsAboveCallable) frame.push({});
  frame.push(std::move(callable));
  if (nullIsAboveCallable) frame.push({});
  return Flow::Next;
}

inline bool isIterable(PyObject *object) {
  return Py_TYPE(object)->tp_iter || PySequence_Check(object);
}

} // namespace sot
