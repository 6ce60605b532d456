// Where a segment's tensors and their gradients go.
#pragma once

#include "opcode/segment/segment.h"

#include <llvm/ADT/BitVector.h>

namespace sot {

/// Whether the step writes a tensor, or makes one that is not a view.
bool computes(const Step &step);
/// Whether the step makes a tensor that needs a gradient, or records a write to one.
bool givesGradient(const Step &step);
/// The same, unless all that it makes are views.
bool computesWithGradient(const Step &step);

void forEachRegister(const Step &step, llvm::function_ref<void(uint32_t)> visit);
bool anyRegister(const Step &step, llvm::function_ref<bool(uint32_t)> test);
void forEachNewTensor(const Step &step, llvm::function_ref<void(const ValueCheck &)> visit);
/// The register of the tensor that this one is a view of through the steps before `end`, or itself.
uint32_t baseOf(const Segment &segment, uint32_t index, size_t end);

class DataFlow {
public:
  explicit DataFlow(const Segment &segment);

  /// Whether the tensor's memory may change once it is made: others can reach it, or a step writes.
  bool isExposed(uint32_t index) const { return exposed[index]; }

  /// Whether one autograd node can stand for those of `outputs`, which are made before step `end`.
  /// That is so if every backward pass reaches all of them or none, and no caller can name one.
  bool canShareNode(llvm::ArrayRef<uint32_t> outputs, size_t end) const;

private:
  const Segment &segment;
  llvm::BitVector escapes, exposed;
};

} // namespace sot
