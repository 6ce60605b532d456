// The loops of one translated function: which of them run as machine code, and when that is made.
// Counts decide, as everywhere.
#pragma once

#include "opcode/loops/runtime/run.h"
#include "opcode/loops/translate/translate.h"

#include <llvm/ADT/BitVector.h>
#include <llvm/ADT/DenseSet.h>

#include <deque>

namespace sot {

/// What stepping through an instruction loses against CPython, in instructions.
constexpr int64_t costOfStep = 3;

struct Loop {
  enum Status : uint8_t {
    Cold,
    /// No segment runs in it. The driver steps through what machine code does not do.
    Active,
    /// Segments or CPython have it for good.
    Rejected,
  };
  struct Version {
    std::shared_ptr<const loops::Code> code;
    std::unique_ptr<loops::Run> idle; ///< Null while one is running.
    int64_t profileVersion = 0;
  };

  Object code;
  int head = 0;
  const Instruction *first = nullptr;
  llvm::BitVector body;
  Status status = Cold;
  std::vector<Version> versions;
  uint64_t latestSegment = 0; ///< The serial of that when it became active.

  /// Since it was last translated. The loops in it may hasten or delay `steps`, but not the others.
  int64_t steps = 0, stepsTaken = 0, iterations = 0;
  int64_t firstCall = 0; ///< The number of the translated call in which those began.
  int translations = 0;
  /// What segments would take beyond what it takes, in nanoseconds, for the steps so far.
  int64_t advantage = 0;
  bool makesArrays = false;
  /// What it has gained against CPython, in instructions.
  int64_t balance = 0;

  // For reports.
  int64_t runs = 0, sideExits = 0, sharedIterations = 0;
  std::vector<loops::Declined> declined;
  const char *rejection = nullptr;
};

class LoopTable {
public:
  explicit LoopTable(llvm::DenseSet<const Instruction *> &cutLoops) : cutLoops(cutLoops) {}

  /// An enclosing loop comes before those in it. They stay where they are.
  std::deque<Loop> &loopsOf(PyCodeObject *code);
  void forEach(llvm::function_ref<void(const Loop &)> visit) const;

  /// Whether a loop that has machine code holds an instruction for which `test` is true.
  bool covers(const void *code,
              llvm::function_ref<bool(int index, const Instruction &)> test) const;

  /// Activates the cold loops around an instruction. False if the innermost has been rejected.
  bool activateAround(PyCodeObject *code, int index);
  void activate(Loop &loop);
  void reject(Loop &loop, const char *reason);

  /// These two price an instruction that the driver steps through, before it and after it.
  void noteStep(Loop &loop, const Instruction &instruction, Objects operands);
  void noteResult(Loop &loop, const Instruction &instruction, PyObject *result);
  void noteHead(Loop &loop);
  void noteRun(Loop &loop, const loops::Outcome &outcome);
  /// Whether to translate it now that the driver stands at its head.
  bool isDue(const Loop &loop, bool isInner, const Loop::Version *fitting) const;
  /// Whether stepping through it has cost about what translating does.
  bool isOverdue(const Loop &loop) const;
  /// The new version, which is the last, or null. It may reject the loop.
  const loops::Code *translate(Loop &loop, Frame frame);

  /// The first instructions of the active loops, before which recordings end.
  llvm::DenseSet<const Instruction *> heads;
  loops::TypeProfile profile;
  int64_t profiledSteps = 0; ///< In all loops, while they had no machine code.
  /// A segment has worked on another framework's tensors.
  bool hasOtherTensors = false;
  /// For tests: every loop is translated at once, and kept whatever it gains. With a period, checks
  /// that are planted that many instructions apart fail now and then.
  bool isForced = false;
  int exitPeriod = 0;

private:
  llvm::DenseSet<const Instruction *> &cutLoops;
  /// By the order in which they came, for reports.
  std::deque<std::deque<Loop>> all;
  llvm::DenseMap<const void *, std::deque<Loop> *> byCode;
  std::vector<Object> codes;
};

} // namespace sot
