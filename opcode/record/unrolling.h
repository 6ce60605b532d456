// What a recording has seen of one run of a loop, from which it tells whether unrolling pays.
#pragma once

#include "opcode/record/recorder.h"

namespace sot {

/// Whether it is a call of PyTorch's or Paddle's that keeps a loop from becoming a native one: any
/// but those on single elements of CPU tensors that need no gradient.
bool needsSegment(const Step &step, const Segment &segment);

class Unrolling {
public:
  Unrolling(int depth, int head) : depth(depth), head(head) {}

  /// Looks at the steps since the last call. The first only marks where the next iteration begins.
  void addIteration(const Recorder &recorder);
  /// Whether the body should be compiled once, in place of all the iterations so far.
  bool isWasteful(bool isOverBudget) const;
  /// Whether it works on single elements, or on small slices, and is long
  /// enough.
  bool suitsNativeLoop(int64_t expectedIterations) const;
  bool hasTensorWork() const { return calls > 0; }

  int depth; ///< Of its frame.
  int head;  ///< The index of its first instruction.

private:
  uint64_t hashOfBounds(llvm::ArrayRef<Step> steps) const;

  int iterations = 0;
  /// Those that need kernels of their own, though they work on the same things as the others.
  int drifting = 0;
  int64_t calls = 0, scalarCalls = 0, views = 0, allElements = 0;
  bool hasOtherTensors = false, needsSegments = false;
  size_t stepsSeen = 0, objectsSeen = 0, firstRegister = 0;
  llvm::DenseSet<uint64_t> forms, inputShapes;
  llvm::DenseSet<uint32_t> written;
};

} // namespace sot
