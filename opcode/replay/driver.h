// The frame driver. It runs the frames of one call: from cached segments where it can, and
// otherwise instruction by instruction through the simulator, while it records.
#pragma once

#include "opcode/cpython/loop_nest.h"
#include "opcode/replay/replay.h"
#include "opcode/replay/translation.h"
#include "opcode/simulate/simulator.h"

namespace sot {

class Driver final : RecordingControl::Owner, Simulator::Host {
public:
  /// `declared` has the arguments whose sizes the user has declared to change.
  explicit Driver(Translation &translation, DeclaredAxes declared = DeclaredAxes())
      : translation(translation), declared(std::move(declared)) {}

  /// Calls `callable`, and translates the first Python frame that this enters. If the entry's cache
  /// has been consulted already, `outcome` says how that went.
  PyObject *start(PyObject *callable, Arguments arguments, Replay *outcome);
  /// The same for a call that is not counted. With a `Waiver`, see `recordForBinding`.
  PyObject *startInner(PyObject *callable, Arguments arguments, const Waiver *given);
  /// Translates a new frame that the hook has received.
  PyObject *run(Frame frame) noexcept;
  /// Takes a frame over from a `BackEdgeListener`, at the latest until it leaves its outermost
  /// loop. False if the pending exception leaves the frame; otherwise CPython can go on with it.
  bool runLoop(Frame frame, int head);

private:
  // driver.cpp
  PyObject *runInlined(Frame frame, bool opaque, bool throwing) noexcept override {
    return enter(frame, opaque, throwing);
  }
  PyObject *enter(Frame frame, bool opaque, bool throwing, DeoptState *deopt = nullptr,
                  size_t level = 0) noexcept;
  Flow interpret(Activation &activation, bool throwing, DeoptState *deopt, size_t level);
  Flow step(Activation &activation);
  /// For a call of that function, whose frame is then the driver's too.
  Flow stepInto(Activation &activation, PyObject *function);
  PyObject *lendCache(Objects arguments) override;
  Flow followSegments(Activation &activation);
  bool givesUpLoop(const Activation &activation, Entry &entry);
  void settleLoops(const Activation &activation);
  Flow restore(Activation &activation, DeoptState &deopt, size_t level, bool &forReal);
  void resumeCallee(Activation &activation, DeoptState &deopt, size_t level);
  Flow recover(Activation &activation, const std::exception &fault);
  void poll();
  [[noreturn]] void throwPostponed();

  // driver_running.cpp
  PyObject *runExecuted(Frame frame) noexcept override;
  bool leavesLoop(const Activation &activation);

  // driver_loops.cpp
  bool takesLoop(const Activation &activation) override;
  bool isInNativeLoop(const Activation &activation);
  Flow followLoops(Activation &activation);
  /// `around` has the active loops that the frame is in, with the innermost last.
  std::optional<Flow> runNative(Activation &activation, llvm::ArrayRef<Loop *> around);
  void compileLoop(Activation &activation, llvm::ArrayRef<Loop *> around);
  Flow stepInLoop(Activation &activation, llvm::ArrayRef<Loop *> around);

  // driver_recordings.cpp
  static ObjectList slotsOfFrame(Frame frame);
  bool beginRecording(Activation &activation, Entry &entry, const EntryState &state);
  void keep(std::unique_ptr<Segment> segment, const Activation &first) override;
  void noteStop(int64_t instructions) override;
  void noteBreak(const Reason &reason) override { report(Event::Break, reason); }
  void noteFallback(const Reason &reason) override;
  PyObject *timeFrameworkCall(PyObject *op, PyObject *callable, Arguments arguments) override;
  Event eventHere(Event::Kind kind, const Reason &reason) const;
  void report(Event::Kind kind, const Reason &reason);

  Translation &translation;
  DeclaredAxes declared;
  CallStack stack;
  bool servedFromCache = true, isInner = false;
  const Waiver *waiver = nullptr;
  bool argumentsOutliveCall = false;
  Replay *replayed = nullptr;
  Entry *recordsFrom = nullptr;
  Object strictError;
  const LoopNest *enteredNest = nullptr; ///< For `runLoop`, with the head of the outermost loop.
  int enteredLoop = -1;
  unsigned polls = 0;
  int64_t gained = 0; ///< By this call's replays.
  /// A running frame's first visit to a place in a loop.
  struct LoopVisit {
    const Activation *activation;
    Entry *entry;
    int64_t gainedBefore;
  };
  llvm::SmallVector<LoopVisit, 4> visits;
  llvm::SmallVector<Loop *, 4> callersLoops; ///< The native ones that the frame's call lies in.
  /// An interruption that waits until the `try` or `with` that it came from is entered again.
  struct Postponed {
    Object exception;
    const Instruction *handler = nullptr;
    Entry entry; ///< Replaces the cache, which learns nothing on the way there.
  };
  std::unique_ptr<Postponed> postponed;
  RecordingControl control{stack, *this};
  Simulator simulator{stack, control, *this};
};

} // namespace sot
