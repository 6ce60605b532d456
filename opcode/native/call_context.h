#pragma once

#include "graph/ops/builder.h"
#include "opcode/cpython/python.h"

#include <stdexcept>

namespace sot {

/// What a lowering may ask and tell the engine about its call. The answers of this class itself are
/// those for a call that is part of no segment.
class CallContext {
public:
  virtual ~CallContext() = default;

  /// Whether the result must have the framework's own bits; see `findExactSteps`.
  virtual bool needsExactBits() const { return false; }
  /// Says that it has them, though it rounds several times: the framework rounds in the same
  /// places. With `keepsNan`, even a NaN has the framework's sign and payload.
  virtual void roundsAsFramework(bool /*keepsNan*/) {}
  /// Whether the tensor is an argument that the framework holds densely, in row-major order.
  virtual bool isRowMajor(graph::Tensor) const { return true; }
  /// Whether both are arguments that view one tensor, even if earlier regions made the views.
  virtual bool shareBase(graph::Tensor, graph::Tensor) const { return false; }
  /// How many elements of a mask are true, which is the size of the result along `axis`. They are
  /// counted before the region runs, so this throws std::invalid_argument unless it is an input.
  virtual graph::Dim countSelected(graph::Tensor, size_t /*axis*/) {
    throw std::invalid_argument("a size that depends on the data");
  }
  /// The same number, if an earlier call has asked for it.
  virtual std::optional<graph::Dim> knownCount(graph::Tensor) const { return std::nullopt; }
  /// A new tensor of bools that `source` draws before the region runs; see `Region::Draw`. It is
  /// row-major, unless it is `like` an argument.
  virtual graph::Tensor draw(PyObject * /*source*/, const graph::Shape &,
                             std::optional<graph::Tensor> /*like*/) {
    throw std::invalid_argument("a random draw");
  }
  /// Adds to the framework's price, for work beyond one pass over the arguments and the result.
  virtual void charge(double /*nanoseconds*/) {}
};

} // namespace sot
