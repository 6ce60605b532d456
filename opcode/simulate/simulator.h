// Runs the frames of one call: from cached segments where it can, and otherwise instruction by
// instruction, on real values, while it records.
//
// Each operation below always does what CPython would. While a recording is on, it also tells the
// recorder; where it cannot, it first ends the recording with `breakHere`.
#pragma once

#include "opcode/cpython/hook.h"
#include "opcode/record/activation.h"
#include "opcode/record/recorder.h"
#include "opcode/replay/replay.h"
#include "opcode/replay/translation.h"

namespace sot {

class Simulator final : public FrameListener {
public:
  explicit Simulator(Translation &translation) : translation(translation) {}

  /// Calls `callable`, and translates the first Python frame that this enters. If the entry's cache
  /// has been consulted already, `outcome` says how that went.
  PyObject *start(PyObject *callable, Arguments arguments, Replay *outcome);
  /// Translates a new frame that the hook has received.
  PyObject *run(Frame frame) noexcept;

  PyObject *onFrame(Frame frame, bool throwing) noexcept override;

  /// The arguments whose sizes the user has declared to change.
  DeclaredAxes declared;

  // The recording: recording.cpp

  bool recording() const { return first != nullptr; }
  /// Once a recording has ended, this is a blank one, to which no object is outside.
  Recorder &recorder() { return *record; }
  Heap &heap() { return record->heap; }
  Scalars &scalars() { return record->scalars; }
  /// Ends the recording before the present instruction, which goes on for real.
  void breakHere(const Reason &reason);
  /// As `breakHere`, for a step that is no fault of the user's code and is not reported.
  void breakQuietly();
  /// Breaks, blaming an object, unless `modelled`.
  void require(bool modelled, const char *operation, PyObject *object);
  /// Says that the instruction has done something, so no exit can stand before it any more.
  void advance() { ++progress; }
  /// Notes that a cache has missed at this instruction. True if it did in an earlier recording too.
  bool hasMissedHere();
  /// Remembers where a local object was made, in case no exit can describe it.
  Object made(Object object);

  // Calls: calls.cpp

  Object call(PyObject *callable, Arguments arguments = {}, Tail tail = {});
  /// Calls a class attribute as a method of `self`.
  Object callMethod(PyObject *method, PyObject *self, Arguments arguments = {}, Tail tail = {});
  /// Calls C code whose arguments the caller has made safe. It must not run Python code.
  Object callNative(PyObject *callable, Arguments arguments);
  /// Calls a pure C function of values. With boxes among them, replay calls it too.
  Object fold(PyObject *callable, Arguments arguments, Use use = Use::Text);
  Object callRow(const OpSpec &row, PyObject *callable, Arguments arguments);
  /// What `type.__call__` does.
  Object construct(PyTypeObject *type, Arguments arguments, Tail tail);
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

  bool isInstance(PyObject *object, PyObject *classes);
  bool isSubclass(PyObject *type, PyObject *classes);
  /// Guards against a class being registered with an abstract base class.
  void guardAbstractClasses();

  // Variables: variables.cpp

  /// The arguments that `super()` takes from the present frame; nulls if they are not there.
  std::pair<Object, Object> implicitSuper();

private:
  /// How an instruction ends.
  /// `Again` is for one that has not run, since a segment has ended before it.
  enum class Flow : uint8_t { Next, Again, Jump, Return, Yield, Reraise, Deoptimize };

  // run.cpp
  PyObject *enter(Frame frame, bool opaque, bool throwing, DeoptState *deopt,
                  size_t level) noexcept;
  Flow interpret(Activation &activation, bool throwing, DeoptState *deopt, size_t level);
  Flow step(Activation &activation);
  Flow followSegments(Activation &activation);
  Flow depart(Activation &activation, DeoptState &deopt, size_t level, bool &forReal);
  void resumeCallee(Activation &activation, DeoptState &deopt, size_t level);
  bool unwind(Activation &activation);
  Flow recover(Activation &activation, const std::exception &fault);

  // interruptions.cpp
  void poll();
  void handleSignals();
  void throwAt(const Instruction *handler, Object exception);
  void throwPostponedIfDue(const Activation &activation);
  [[noreturn]] void throwPostponed();

  // losses.cpp
  void watchSlots(Activation &activation);
  void loseSlot(int slot, PyObject *value);
  bool hasLostFragile();

  // recording.cpp
  bool beginRecording(Activation &activation, Entry &entry, const EntryState &state);
  Flow observe(Activation &activation);
  Flow closeLoop(Activation &activation, const Instruction &jump);
  bool isClean() const { return !top->opaque && top->progressAtStart == progress; }
  uint64_t resumablePoint() const;
  uint64_t nextPoint(const Activation &activation) const;
  std::optional<Reason> exceededBudget() const;
  bool abandonIfUseless();
  bool addExit(llvm::function_ref<void()> write);
  void snapshot();
  /// As `snapshot`, but does nothing where no exit can stand.
  void trySnapshot(bool closesLoop = false);
  void endRecording(Exit::Kind kind, PyObject *returned = nullptr);
  void endHere(Exit::Kind kind);
  void abandon(std::optional<uint64_t> breakPoint);
  void stopRecording();

  /// Lets CPython raise the error that the instruction is about to run into.
  Flow deoptimize();
  Flow fallBack(const Reason &reason);
  Event eventHere(Event::Kind kind, const Reason &reason) const;
  void report(Event::Kind kind, const Reason &reason);
  void noteRaise();
  void noteEscape();
  void tick();

  // instructions.cpp
  Flow execute(Activation &activation);
  Flow executeCall(Activation &activation);
  Flow executeUnpackedCall(Activation &activation);
  Flow executeIteration(Activation &activation);

  // displays.cpp
  Flow executeDisplay(Activation &activation);
  Flow executeUpdate(Activation &activation);
  Flow executeUnpack(Activation &activation);
  void makeFunction(Activation &activation);

  // variables.cpp
  Flow executeVariable(Activation &activation);
  PyObject *local(Activation &activation, int slot);
  Object cellContents(PyObject *cell);
  Object global(Frame frame, PyObject *name);
  Object closureOf(PyObject *function);

  // exceptions.cpp, patterns.cpp, imports.cpp
  Flow executeException(Activation &activation);
  Flow executeRaise(Activation &activation);
  Flow executeMatch(Activation &activation);
  Object matchClass(PyObject *subject, PyObject *type, int positional, PyObject *names);
  Object matchKeys(PyObject *subject, PyObject *keys);
  Flow executeImport(Activation &activation);
  Object importedModule(Frame frame, PyObject *name, PyObject *names, PyObject *level);

  // calls.cpp
  Object callFunction(PyObject *function, Arguments arguments, Tail tail);
  Object callOther(PyObject *callable, Arguments arguments, Tail tail);
  Object callWithSelf(PyObject *callable, PyObject *self, Arguments arguments, Tail tail);
  static void requireNoResult(PyObject *ofInitialiser);
  void readDefaults(PyObject *function, Arguments arguments);

  // attributes.cpp
  Object lookUp(PyObject *object, PyObject *name, Tail tail);
  Object getGeneric(PyObject *object, PyObject *name, Tail tail);
  Object getFromClass(PyTypeObject *type, PyObject *name, Tail tail);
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

  Translation &translation;
  Activation *top = nullptr;
  /// What the innermost frame returns or yields.
  Object result;
  /// Counts the things done that an exit before the present instruction would repeat.
  uint64_t progress = 0;
  bool servedFromCache = true;
  Replay *replayed = nullptr;
  Object strictError;
  std::vector<Object> retiredBoxes;
  unsigned polls = 0;
  /// An interruption that waits until the `try` or `with` that it came from is entered again.
  struct Postponed {
    Object exception;
    const Instruction *handler = nullptr;
    Entry entry; ///< Stands in for the cache, which learns nothing on the way there.
  };
  std::unique_ptr<Postponed> postponed;

  std::unique_ptr<Recorder> record;
  Activation *first = nullptr; ///< The frame in which the recording began.
  uint64_t point = 0, startPoint = 0, raisePoint = 0;
  int64_t instructionCount = 0, instructionsAtTensorCall = 0;
  int deepest = 0, callDepth = 0;
  PyObject *awaitedFunction = nullptr;
  bool inNativeCall = false;
  bool argumentsOutliveCall = false;
  bool endsAfterStep = false;
  uint64_t switches = 0;    ///< See `threadSwitches`.
  size_t snapshotsFrom = 0; ///< The step before which `trySnapshot` would only fail again.
};

} // namespace sot
