// The control of recording: where exits stand, where a recording ends, and when it is abandoned.
// It runs no instruction and knows no cache.
#pragma once

#include "opcode/cpython/hook.h"
#include "opcode/record/tensor_call.h"
#include "opcode/record/unrolling.h"

namespace sot {

/// How an instruction ends. `Again` is for one that has not run, since a segment ended before it.
enum class Flow : uint8_t { Next, Again, Jump, Return, Yield, Reraise, Deoptimize };

class RecordingControl {
public:
  /// Whoever begins the recordings, and takes what comes of them.
  class Owner {
  public:
    /// These two may forbid what they hear of, by abandoning the recording and throwing.
    virtual void noteBreak(const Reason &reason) = 0;
    virtual void noteFallback(const Reason &reason) = 0;
    /// Called while the recorder still stands.
    virtual void keep(std::unique_ptr<Segment> segment, const Activation &first) = 0;
    virtual void noteStop(int64_t instructions) = 0;
    /// Offers the loop that the frame stands in for machine code of its own.
    virtual bool takesLoop(const Activation &activation) = 0;

  protected:
    ~Owner() = default;
  };

  struct Terms {
    /// Loops that are not unrolled, by their first instruction.
    llvm::DenseSet<const Instruction *> *cutLoops = nullptr;
    /// Likewise those that have been taken, before which a recording ends. Null if none can be.
    const llvm::DenseSet<const Instruction *> *nativeLoops = nullptr;
    bool offersEveryLoop = false; ///< For tests.
    bool rollsEarly = false;      ///< Whether a loop may be cut before it has used up its budget.
    Exit::Kind forcedExit = Exit::Cut; ///< For tests: taken after `exitPeriod` instructions.
    int exitPeriod = 0;
    bool keepsSegment = true;
    bool argumentsOutliveCall = false;
    bool hasExternalBackend = false;
  };

  RecordingControl(CallStack &stack, Owner &owner) : stack(stack), owner(owner) {}

  /// A callable backend would not heed the `errorSettings` of the steps that it runs.
  bool mayChangeErrorState() const { return !terms.hasExternalBackend; }

  bool isOn() const { return first != nullptr; }
  /// Once a recording has ended, this is a blank one, to which no object is live-in.
  Recorder &recorder() { return *record; }

  // For the frame driver.

  /// Records from the present instruction on. Until the end, new frames go to `listener`.
  void begin(Feedback &feedback, const Terms &given, FrameListener &listener);
  void noteEntry(const Activation &callee);
  Flow beforeInstruction(Activation &activation);
  Flow closeLoop(Activation &activation, const Instruction &jump);
  /// Each ends the recording if it began in this frame.
  /// @{
  void noteReturn(const Activation &activation) {
    if (&activation == first) end(Exit::Return, Object(stack.result));
  }
  void noteEscape(const Activation &activation) {
    if (&activation == first) abandon(raisePoint);
  }
  /// @}
  void noteRaise();
  /// Keeps nothing. The next recording ends at `breakPoint`.
  void abandon(std::optional<uint64_t> breakPoint = std::nullopt);
  /// The latest point before which an exit could have stood.
  uint64_t resumablePoint() const;

  // For the instructions' semantics.

  /// Ends the recording before the present instruction, which goes on for real.
  void breakHere(const Reason &reason);
  /// As `breakHere`, for a step that is no fault of the user's code and is not reported.
  void breakQuietly() { endHere(Exit::Break); }
  /// Ends the recording before an instruction that has not begun.
  void cut() {
    stack.top->progressAtStart = stack.progress;
    endHere(Exit::Cut);
  }
  /// Breaks, blaming an object, unless `modelled`.
  void require(bool modelled, const char *operation, PyObject *object);
  /// Lets CPython raise the error that the instruction is about to run into.
  Flow deoptimize();
  /// Leaves the rest of the frame to CPython.
  Flow fallBack(const Reason &reason);
  /// Counts an instruction, or a turn of a loop within one, against the budgets.
  void tick();
  /// Runs the handlers of pending signals.
  void handleSignals();
  /// Notes that a cache has missed at this instruction. True if it did in an earlier recording too.
  bool hasMissedHere();
  /// Remembers where a virtual object was made, in case no exit can describe it.
  Object made(Object object);

  /// The first frame's variables are guarded only when they are used.
  PyObject *readVariable(Activation &activation, int slot);
  void writeVariable(Activation &activation, int slot, Object value);

  /// The stages of a framework's call, in order. Any of them may end the recording.
  /// @{
  void publishStoresBefore(const OpSpec &spec);
  void placeExitBefore(const TensorCall &call);
  TensorCall::Site siteOfCall() const;
  Location locate() { return locate(*stack.top); }
  void placeExitIfWarning(const TensorCall &call, TensorCall::Site &site);
  void noteStep(const TensorCall::Site &site);
  /// @}

private:
  Heap &heap() { return record->heap; }
  /// Whether an exit can stand before the present instruction.
  bool isClean() const {
    return !stack.top->opaque && stack.top->progressAtStart == stack.progress;
  }
  uint64_t nextPoint(const Activation &activation) const;
  Flow endIfDue();
  Location locate(Activation &activation);
  std::optional<Reason> exceededBudget() const;
  Reason withLimit(const Reason &reason);
  bool abandonIfUseless();
  bool addExit(llvm::function_ref<void()> write);
  void snapshot();
  /// As `snapshot`, but does nothing where no exit can stand.
  void trySnapshot(bool closesLoop = false);
  void end(Exit::Kind kind, PyObject *returned = nullptr);
  void endHere(Exit::Kind kind);
  void stop();

  // control_loops.cpp
  Unrolling &unrollingAt(const Activation &activation);

  // control_slots.cpp
  void watchSlots(Activation &activation);
  void loseSlot(int slot, PyObject *value);
  bool hasLostFragile();

  CallStack &stack;
  Owner &owner;
  Terms terms;
  std::vector<Object> retiredScalars;
  std::vector<Unrolling> unrollings; ///< The loops that may be running, the outermost first.
  std::unique_ptr<Recorder> record;
  Activation *first = nullptr; ///< The frame in which the recording began.
  uint64_t point = 0, startPoint = 0, raisePoint = 0;
  int64_t instructionCount = 0, instructionsAtTensorCall = 0;
  int deepest = 0;
  bool endsAfterStep = false;
  uint64_t switches = 0;    ///< See `threadSwitches`.
  size_t snapshotsFrom = 0; ///< The step before which `trySnapshot` would only fail again.
};

} // namespace sot
