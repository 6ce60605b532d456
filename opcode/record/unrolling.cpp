#include "opcode/record/unrolling.h"

#include "opcode/cpython/operators.h"

#include <llvm/ADT/Hashing.h>

namespace sot {

namespace {

uint64_t hashOfSizes(const Layout &layout, const Trace &trace) {
  llvm::hash_code hash = 0;
  for (const Extent &size : layout.sizes) hash = llvm::hash_combine(hash, trace.hint(size.value));
  return hash;
}

uint64_t hashOfIndex(PyObject *index) {
  if (PyLong_CheckExact(index)) return hashOf(index);
  llvm::hash_code hash = 0;
  for (PyObject *part : PySlice_Check(index)        ? partsOfSlice(index)
                        : PyTuple_CheckExact(index) ? ObjectList(itemsOf(index))
                                                    : ObjectList())
    hash = llvm::hash_combine(hash, hashOfIndex(part));
  return hash;
}

} // namespace

bool needsSegment(const Step &step, const Segment &segment) {
  if (!isOfOtherTensors(step)) return false;
  auto isSpecial = [](const Layout *layout) {
    return layout && (layout->signature.needsGradient || !layout->signature.nativeType() ||
                      layout->signature.cudaDevice());
  };
  if (step.kind != Step::Tensor || llvm::any_of(step.arguments, [&](const Operand &argument) {
        return isSpecial(layoutIn(argument, segment));
      }))
    return true;
  // PyTorch iterates over a tuple of all the rows.
  const bool takesRows =
      step.result.layout ? step.result.isView && step.callable == infoOf(Operator::GetItem).function
                         : !step.writes;
  return !takesRows && !isOnScalars(step, segment);
}

/// Where the steps look into what the loop has computed. Fusion builds such bounds into kernels,
/// whereas those in a tensor that is only read are arguments.
uint64_t Unrolling::hashOfBounds(llvm::ArrayRef<Step> steps) const {
  llvm::hash_code hash = 0;
  for (const Step &step : steps) {
    if (!step.result.isView || step.result.layout->signature.needsGradient ||
        step.arguments.empty() || !written.contains(step.arguments.front().index))
      continue;
    for (const Operand &bound : llvm::drop_begin(step.arguments))
      bound.walk([&](const Operand &part) {
        if (part.kind == Operand::Constant)
          hash = llvm::hash_combine(hash, hashOfIndex(part.object));
      });
  }
  return hash;
}

void Unrolling::addIteration(const Recorder &recorder) {
  // Beside this much work, it costs little to begin a segment for each iteration.
  constexpr int64_t manyElements = 1 << 13;
  const Segment &segment = recorder.trace.recorded();
  const auto steps =
      llvm::ArrayRef(segment.steps).drop_front(std::exchange(stepsSeen, segment.steps.size()));
  // The layers of a model differ too, but each is another object, or has weights of its own.
  const size_t objects = recorder.heap.tracked().size();
  bool movesOn = std::exchange(objectsSeen, objects) != objects;
  if (iterations++ == 0) {
    firstRegister = segment.layouts.size();
    return;
  }
  llvm::hash_code form = 0;
  int64_t elements = 0;
  for (const Step &step : steps) {
    if (step.kind != Step::Tensor) continue;
    ++calls;
    hasOtherTensors |= isOfOtherTensors(step);
    needsSegments |= needsSegment(step, segment);
    scalarCalls += !isOfOtherTensors(step) && isOnScalars(step, segment);
    written.insert(step.written.begin(), step.written.end());
    if (const Layout *result = step.result.layout) {
      form = llvm::hash_combine(form, step.instruction, hashOfSizes(*result, recorder.trace));
      views += step.result.isView;
      if (step.result.isView) continue;
      written.insert(step.result.target);
      elements += recorder.trace.hint(graph::elementCount(result->shape()));
    }
  }
  for (const Step &step : steps)
    for (const Operand &argument : step.arguments)
      if (const Layout *read = layoutIn(argument, segment); read && argument.index < firstRegister)
        movesOn |= inputShapes.insert(hashOfSizes(*read, recorder.trace) >> 1).second;
  allElements += elements;
  if (elements >= manyElements) form = llvm::hash_combine(form, hashOfBounds(steps));
  drifting += forms.insert(form >> 1).second && !movesOn;
}

bool Unrolling::suitsNativeLoop(int64_t expectedIterations) const {
  // A model has short loops without tensor work, over its layers or its settings.
  constexpr int64_t many = 32, manyIfIdle = 256, fewElements = 1 << 13;
  if (iterations < 2 || needsSegments || allElements > fewElements * iterations) return false;
  if (hasOtherTensors) {
    // These are dear to box, so a loop that one segment can hold whole is faster there.
    constexpr int64_t alwaysUnrolled = 128, manyCalls = 1024;
    const int64_t enough = expectedIterations > alwaysUnrolled ? manyCalls : 4 * manyCalls;
    return expectedIterations > enough * (iterations - 1) / calls;
  }
  return hasTensorWork()
             ? (scalarCalls > 0 || views > 0 || drifting > 1) && expectedIterations >= many
             : expectedIterations >= manyIfIdle;
}

bool Unrolling::isWasteful(bool isOverBudget) const {
  constexpr int few = 8;
  return (drifting >= few && 2 * drifting >= iterations) ||
         (isOverBudget && iterations >= few && hasTensorWork() && scalarCalls == calls);
}

} // namespace sot
