// What convolution and pooling share.
#pragma once

#include "graph/ops/library_op.h"

namespace sot::graph {

/// Slides a window over its first operand, f32 `[images, channels, height, width]`.
///
/// Its attributes `taps`, `strides`, `dilations`, `padding` and `positions` each have a value for
/// down and one for across. The padding is that in front; what lies behind follows from the number
/// of positions.
class WindowOp : public LibraryOp {
public:
  double leadOf(const Graph &graph, const Node &node, const Contest &contest) const override;
  Shape writtenShape(const Node &node) const override;

protected:
  WindowOp(llvm::StringLiteral name, int arity, unsigned traits,
           std::vector<Attribute> otherAttributes = {});

  /// The taps of the whole window.
  static int64_t tapCount(const Node &node);
  /// Checks the images and the window, and gives a result with as many channels as the images.
  static TensorType inferWindows(const Checker &checker, const Node &node);
  /// Gives `call` the images and the window.
  static void planWindows(const Node &node, PlaceOperand place, LibraryCall &call);
};

} // namespace sot::graph
