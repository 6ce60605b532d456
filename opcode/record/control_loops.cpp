// How far a loop is unrolled.
#include "opcode/record/control.h"

#include "opcode/cpython/settings.h"

namespace sot {

namespace {

constexpr int mostIterations = 128; ///< Before a loop in a long segment is cut.
/// Before one without tensor work falls back. A deep model has a few such loops over its layers.
constexpr int mostIdleIterations = 512;
/// The budget would cover too small a part of a loop that has this far to go.
constexpr int veryManyIterations = 8 * mostIterations;
constexpr size_t longSegmentSteps = 1024, mostUnrolledSteps = 20'000;
constexpr int64_t longSegmentInstructions = 20'000;

/// Whether a loop has a way out other than the end of its iterable.
bool canBeLeftEarly(const DecodedCode &code, const Instruction &jump) {
  const auto end = static_cast<int>(&jump - code.instructions.data());
  return jump.op != Op::Jump ||
         llvm::any_of(llvm::ArrayRef(code.instructions).slice(jump.target, end - jump.target),
                      [&](const Instruction &inner) {
                        return inner.op == Op::Return ||
                               (inner.op != Op::ForIter && inner.target > end);
                      });
}

/// The iterations left to a loop over a range, at its first instruction. Zero for other loops.
Py_ssize_t iterationsLeft(const Activation &activation) {
  if (activation.instruction().op != Op::ForIter) return 0;
  PyObject *iterator = activation.frame.peek(iteratorSlots);
  return Py_IS_TYPE(iterator, &PyRangeIter_Type) ? PyObject_LengthHint(iterator, 0) : 0;
}

} // namespace

Unrolling &RecordingControl::unrollingAt(const Activation &activation) {
  auto hasEnded = [&](const Unrolling &loop) {
    return std::pair(loop.depth, loop.head) > std::pair(activation.depth, activation.index);
  };
  while (!unrollings.empty() && hasEnded(unrollings.back())) unrollings.pop_back();
  if (unrollings.empty() || unrollings.back().depth != activation.depth ||
      unrollings.back().head != activation.index)
    unrollings.emplace_back(activation.depth, activation.index);
  return unrollings.back();
}

/// Unrolls a loop up to a budget. After that its body becomes a segment of its own.
Flow RecordingControl::closeLoop(Activation &activation, const Instruction &jump) {
  Trace &trace = record->trace;
  if (activation.iterations++ == 0) activation.tensorCallsAtFirstIteration = trace.tensorCalls;
  if (activation.opaque) return Flow::Next;
  const Instruction *head = &activation.instruction();
  const bool isIdle =
      trace.tensorCalls == activation.tensorCallsAtFirstIteration && !settings.translateAll;
  const bool isLong =
      activation.iterations > (isIdle ? mostIdleIterations : mostIterations) &&
      (trace.stepCount() > longSegmentSteps || instructionCount > longSegmentInstructions);
  activation.progressAtStart = stack.progress;
  Unrolling *unrolling = (terms.rollsEarly || terms.nativeLoops) && record->handlerDepth == 0
                             ? &unrollingAt(activation)
                             : nullptr;
  if (unrolling) unrolling->addIteration(*record);
  if (unrolling && terms.nativeLoops &&
      (terms.offersEveryLoop ||
       unrolling->suitsNativeLoop(activation.iterations + iterationsLeft(activation))) &&
      owner.takesLoop(activation)) {
    // The next recording ends before the loop.
    abandon();
    return Flow::Next;
  }
  if (isLong && isIdle)
    return fallBack({Category::NoGain, "a loop of over 512 iterations has no tensor work"});
  if (unrolling && terms.rollsEarly) {
    const Unrolling &loop = *unrolling;
    if (loop.isWasteful(isLong)) {
      // The iterations so far are not worth compiling. The next recording ends after the first.
      terms.cutLoops->insert(head);
      abandon();
      return Flow::Next;
    }
    if (loop.hasTensorWork() && iterationsLeft(activation) >= veryManyIterations)
      terms.cutLoops->insert(head);
  }
  if (isLong || trace.stepCount() > mostUnrolledSteps || terms.cutLoops->contains(head)) {
    terms.cutLoops->insert(head);
    end(Exit::Cut);
    return Flow::Next;
  }
  // If a flag ends the loop, a replay goes back to its latest exit, which should be a recent one.
  constexpr int64_t stepsPerExit = 16;
  const Step *latest = trace.latestCall();
  if (trace.stepsSinceExit() >= stepsPerExit && canBeLeftEarly(activation.code, jump) && latest &&
      !(latest->result.layout && latest->result.layout->signature.needsGradient))
    trySnapshot(true);
  return Flow::Next;
}

} // namespace sot
