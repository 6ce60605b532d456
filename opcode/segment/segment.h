// A segment is a straight path through part of a call: guards, a static program, and exits.
#pragma once

#include "opcode/segment/exit.h"
#include "opcode/segment/guard.h"

#include <llvm/ADT/BitVector.h>

namespace sot {

struct Plan;
struct Segment;

struct Location {
  PyCodeObject *code = nullptr; ///< Kept alive by whoever holds the location.
  int line = 0;
  const Location *caller = nullptr; ///< Null in the segment's first frame.
  /// Where the innermost `try` or `with` around it, within the segment, handles an exception.
  const Instruction *handler = nullptr;
};

/// The exit of a step before which nothing irreversible has happened.
constexpr int restart = -1;

/// One call of the static program, or a check on its symbols.
struct Step {
  enum Kind : uint8_t {
    Tensor, ///< A framework's tensor operation.
    State,  ///< A switch of mode.
    Host,   ///< A pure call that gives a Python scalar.
    Check,
  };
  Kind kind = Tensor;
  bool writes = false;
  bool writesLiveIn = false; ///< It writes a tensor that its exit can see.
  bool irreversible = false;
  bool hasOwnExit = false; ///< `exitBefore` stands at its call, so its exception is thrown there.
  const Framework *framework = nullptr;
  PyObject *callable = nullptr;
  PyObject *lower = nullptr; ///< Null unless the call may become native code.
  Operands arguments;
  PyObject *names = nullptr;
  ValueCheck result;
  const graph::Condition *condition = nullptr;
  PyObject *shadow = nullptr; ///< A shadow frame for its code, if it issues its warnings.
  const Instruction *instruction = nullptr;
  int exitBefore = restart; ///< Taken if the step raises, or gives something unexpected.
  int exitAfter = restart;  ///< Taken instead if an irreversible step gives something unexpected.
  uint64_t point = 0;       ///< Names the step across recordings; see `Feedback`.
  bool guessesSizes = false;
  Location location;
  llvm::SmallVector<uint32_t, 2> written;  ///< The registers of the tensors that it writes.
  bool writesHistory = false;              ///< Autograd records the write.
  bool draws = false;                      ///< It advances a random stream.
  llvm::SmallVector<uint32_t, 2> releases; ///< The registers that nothing later uses.
  /// Within a `with np.errstate(...)` of the segment's own; see `ErrorScope`.
  PyObject *errorSettings = nullptr;

  /// Otherwise it fails where it would warn, and Python runs it again.
  bool issuesWarnings() const { return shadow != nullptr; }
  /// Whether it may call the program's own Python, as the `apply` of an `autograd.Function` does.
  bool mayRunAnything() const {
    return draws && !lower && !PyCFunction_Check(callable) &&
           !Py_IS_TYPE(callable, &PyMethodDescr_Type);
  }
};

/// A place in a live-in object that others may change, and the program reads between two steps.
struct Reread {
  Guard source;  ///< How to read it; `Holder` stands for all the contents of a container.
  Operand value; ///< Null if nothing is there.
  int64_t first = 0, last = 0; ///< How many steps precede its first and its last read.
  /// It holds `value` from the commit of one exit to that of the other.
  int from = restart, until = noExit;
  /// From this commit to `from`, the program adds to the container without a look at it. So what
  /// others do to it then shows in no reread until `from`.
  int blindFrom = noExit;
};

/// Runs partitions of a segment's steps by other means. As with regions the steps stay, and run
/// whenever it cannot give their result.
class ExternalBackend {
public:
  /// Set by the layer that implements one. The segment's pool must keep `driver`.
  static inline std::unique_ptr<ExternalBackend> (*make)(PyObject *driver) = nullptr;

  virtual ~ExternalBackend() = default;
  /// Runs the partition that begins at `position`, and moves that to its end. False, with nothing
  /// changed, if the step must run instead; an exception that is then pending is an interruption.
  virtual bool run(Segment &segment, size_t &position, Registers &registers) = 0;
};

/// A condition on sizes that can be checked right after the guards.
struct SizeLimit {
  /// The symbols that it needs and that only steps would bind, in order, with their values.
  std::vector<std::pair<unsigned, graph::Dim>> derived;
  graph::Condition condition;
};

struct Segment {
  static inline uint64_t latestSerial = 0;

  const uint64_t serial = ++latestSerial; ///< Tells the segments of a process apart.
  ConstantPool pool;
  std::vector<Guard> guards;
  std::vector<Step> steps;
  std::vector<Reread> rereads;       ///< In order of `first`.
  std::vector<uint32_t> overwritten; ///< Those that a store follows, in order of `last`.
  /// The positions at which the program leaves a `try` or `with` that wrote a tensor. A region ends
  /// there, and `exitInside` can be taken after it, for a signal that came meanwhile.
  std::vector<size_t> tryEnds;
  std::vector<Exit> exits;             ///< The last is the ordinary one.
  std::vector<const Layout *> layouts; ///< By register; null for what is not a tensor in use.
  std::vector<size_t> lastUse;         ///< By register: a step, or the number of steps.
  std::vector<int64_t> hints;          ///< The symbols' values while recording.
  std::vector<int64_t> latest;         ///< Their values in the latest whole replay, if any.
  llvm::BitVector guardedSymbols;      ///< Those that have their values once the guards have run.
  llvm::DenseSet<uint32_t> measured;   ///< The tensors whose sizes Python has looked at.
  PyCodeObject *code = nullptr;        ///< With `position`, the instruction at which it starts.
  int position = 0;
  int64_t instructionCount = 0;
  int64_t tensorCalls = 0;

  bool isSlight = false;   ///< It is left without machine code; see `isSlightBody`.
  bool isRejected = false; ///< See `BoundProgram::reject`.
  bool planned = false;
  int64_t plansFrom = 0;      ///< The `runs` to wait for, after memory ran short while planning.
  int64_t promise = 0;        ///< What a plan that is put off is expected to save in one run.
  std::shared_ptr<Plan> plan; ///< Its machine code, which is opaque to this layer.
  /// Conditions of the plan that other sizes have kept failing. Those get a segment of their own.
  std::vector<SizeLimit> sizeLimits;
  std::unique_ptr<ExternalBackend> externalBackend; ///< Only under a callable backend.
  int64_t runs = 0, failures = 0, conflicts = 0, restarts = 0;
  bool retired = false;
  bool deferred = false; ///< It is tried only when no other applies.

  /// The segments of one entry form a prefix tree, stored as a list in depth-first order.
  Segment *next = nullptr;
  size_t sharedWithNext = 0;
};

/// Null unless the operand is a register that holds a tensor.
inline const Layout *layoutIn(const Operand &operand, const Segment &segment) {
  return operand.kind == Operand::Register ? segment.layouts[operand.index] : nullptr;
}

/// For symbols as the guards have left them.
bool exceedsSizeLimits(const Segment &segment, llvm::MutableArrayRef<int64_t> symbols);

void makeRoom(Registers &registers, const Segment &segment);

enum class StepStatus : uint8_t { Done, Raised, Unexpected };
/// Calls a step and checks its result. If it raised, the exception is pending.
StepStatus runStep(const Step &step, Registers &registers);

/// Fills `lastUse`, `releases` and `neededUntil`, and empties the exits that no step takes.
void computeLifetimes(Segment &segment);

/// The latest exit once that many steps have run.
inline int exitAt(const Segment &segment, size_t position) {
  return position < segment.steps.size() ? segment.steps[position].exitBefore
                                         : static_cast<int>(segment.exits.size()) - 1;
}
/// The latest exit that belongs to the step before `position`.
int exitInside(const Segment &segment, size_t position);
/// A rough measure of a step's work.
int64_t elementsTouchedBy(const Step &step, const Segment &segment,
                          llvm::ArrayRef<int64_t> symbols);

/// Whether a step reads, writes or computes with single elements of NumPy's.
bool isOnScalars(const Step &step, const Segment &segment);
/// Whether it is a call of a framework other than NumPy.
inline bool isOfOtherTensors(const Step &step) {
  return step.framework && step.framework->exchangeTable;
}

/// The first exit after `after`, up to `last`, that has stores; or `noExit`.
int firstStoringExit(const Segment &segment, int after, int last);

} // namespace sot
