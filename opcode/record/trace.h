// The segment that is being recorded.
#pragma once

#include "opcode/record/feedback.h"
#include "opcode/segment/reason.h"
#include "opcode/segment/segment.h"

#include <unistd.h>

namespace sot {

/// Whether replay learns a value among the guards, or only while the program runs.
enum class Phase : uint8_t { Guards, Program };

class Trace {
public:
  /// Without feedback, nothing is learnt and the result is of no use.
  explicit Trace(Feedback *feedback) : feedback(feedback) {}

  ConstantPool &pool() { return segment->pool; }
  Operand constant(PyObject *object) { return {Operand::Constant, 0, pool().keep(object)}; }
  Operand size(const graph::Dim &value) {
    return {.kind = Operand::Size, .size = pool().store(value)};
  }
  Operand group(Operand::Kind kind, Operands items, PyObject *type = nullptr);
  /// A check against a constant. If `target` is a register, it receives the value.
  ValueCheck expect(ValueCheck::Kind kind, PyObject *object, const Operand &target = {});
  /// A guard that makes a pure call. It does not keep the callable alive.
  Guard call(PyObject *callable, Operands arguments, PyObject *names, ValueCheck expected = {});
  /// Equal lists are stored once.
  SharedOperands intern(Operands operands);
  Operand newRegister(Phase phase);
  graph::Dim newSymbol(int64_t hint, Phase phase);
  int64_t hint(const graph::Dim &value) const { return assumptions.hint(value); }
  Phase phaseOf(const graph::Dim &value) const;
  Phase phaseOf(const Operand &operand) const;

  /// These decide by the recorded values, and make replay check that the answer stands.
  bool equal(const graph::Dim &a, const graph::Dim &b) { return checked(assumptions.equal(a, b)); }
  bool less(const graph::Dim &a, const graph::Dim &b) { return checked(assumptions.less(a, b)); }

  void addGuard(const Guard &guard) { segment->guards.push_back(guard); }
  size_t guardCount() const { return segment->guards.size(); }
  /// The register that receives what a guard reads, which is added if it has none.
  Operand targetOf(size_t guard);
  std::vector<Reread> &rereads() { return segment->rereads; }
  void addStep(Step step);
  size_t stepCount() const { return segment->steps.size(); }
  const Segment &recorded() const { return *segment; }
  void setLayout(const Operand &tensor, const Layout *layout) {
    segment->layouts[tensor.index] = layout;
  }
  void noteMeasured(const Operand &tensor) { segment->measured.insert(tensor.index); }

  /// Notes a value at a place of the heap. True if it has been seen to change.
  bool varies(uint64_t place, uint64_t value) { return feedback && feedback->varies(place, value); }

  /// Adds an exit for the present state, which later steps fall back to. Returns its number.
  int addExit(Exit exit);
  int64_t stepsSinceExit() const { return static_cast<int64_t>(stepCount()) - stepsAtExit; }
  /// The latest call of a framework, or null.
  const Step *latestCall() const;
  /// Whether the latest exit can see a tensor whose memory was allocated by step `origin`.
  bool isVisibleAtExit(int64_t origin) const { return origin < stepsAtExit; }
  /// Whether an irreversible step has no exit after it yet.
  bool needsExit() const { return stepsAtExit <= latestIrreversible; }
  /// Whether the next step should get an exit of its own. The exit after a write or a draw keeps
  /// its result and its frame's variables alive, which would end a differentiable region there; a
  /// later exit relieves them. And a step that warns should not be run twice.
  bool wantsExit() const {
    constexpr int64_t fusedSteps = 6;
    const auto count = static_cast<int64_t>(stepCount());
    return latestFusibleWrite >= std::max<int64_t>(count - fusedSteps, 0) ||
           (stepsAtExit < count && segment->steps.back().issuesWarnings());
  }
  void noteFusibleWrite() { latestFusibleWrite = static_cast<int64_t>(stepCount()); }

  /// Notes a limit as the reason for the break that follows. Gives false.
  bool refuse(const char *exceeded) {
    limit = exceeded;
    return false;
  }

  /// Why a recording is of no use, through no fault of the program.
  enum Abandonment : uint8_t {
    Contested = 1, ///< Something that it relies on was changed by others.
    UsesPublished, ///< The present instruction uses an object that a commit has published.
  };
  void abandonFor(Abandonment cause) {
    if (!abandonment) abandonment = cause;
  }
  std::optional<Abandonment> abandonment;

  std::unique_ptr<Segment> finish();

  Feedback *const feedback;
  bool allowsSymbols = true;
  /// Set when something was met that this recording cannot stand for.
  std::optional<Reason> abortReason;
  /// The limit that the present instruction has run into, if any.
  const char *limit = nullptr;
  int64_t tensorCalls = 0, exitOperands = 0;

private:
  /// Adds checks of the conditions that an answer has come to rest on.
  bool checked(bool answer);
  void trimHeap();
  static intptr_t endOfHeap() { return reinterpret_cast<intptr_t>(sbrk(0)); }

  std::unique_ptr<Segment> segment = std::make_unique<Segment>();
  graph::Assumptions assumptions;
  size_t checkedConditions = 0;
  llvm::DenseMap<uint64_t, SharedOperands> interned; ///< By hash.
  std::vector<Phase> registerPhases, symbolPhases;
  int64_t stepsAtExit = 0, latestIrreversible = -1, latestFusibleWrite = -1;
  intptr_t heapEnd = endOfHeap(); ///< When the recording began, or last trimmed it.
};

} // namespace sot
