#pragma once

#include "graph/ops/verify.h"

#include <array>
#include <concepts>

namespace sot::graph {

/// A mutable array of one Builder: a buffer, or a view of one.
struct Tensor {
  uint32_t id = UINT32_MAX;
  bool operator==(const Tensor &) const = default;
};

enum class Reduction : uint8_t { Sum, Prod, Min, Max, Any, All, ArgMin, ArgMax };

/// "sum", "prod", "min", "max", "any", "all", "argmin" or "argmax".
std::optional<Reduction> parseReduction(llvm::StringRef name);

/// Turns an array program into a Graph. As in NumPy, views alias their base and writes are ordered.
/// Nothing is promoted implicitly, and negative axes count from the end.
///
/// Misuse throws std::invalid_argument, and a size that overflows throws std::overflow_error. What
/// is assumed about symbols is recorded in the Assumptions, which the caller must check on each
/// run. The caller also sees to it that the sizes it passes in are never negative.
class Builder {
public:
  explicit Builder(Assumptions &assumptions) : assumptions_(&assumptions) {}

  Assumptions &assumptions() const { return *assumptions_; }
  /// Marks all that is added from now on, for the profiler.
  void setOrigin(uint32_t number) { graph_.origin = {number}; }
  DType dtype(Tensor tensor) const;
  Shape shape(Tensor tensor) const;
  /// Whether the two are views of one buffer.
  bool aliases(Tensor a, Tensor b) const;
  /// Whether its buffer is an argument, and whether anything has been written to that buffer.
  bool isInput(Tensor tensor) const;
  bool wasWritten(Tensor tensor) const;
  /// False if they surely have no element in common, or are the same view.
  bool mayOverlapPartly(Tensor a, Tensor b) const;
  /// Whether two vectors surely go through their buffer by equal steps, in either direction.
  bool stepAlike(Tensor a, Tensor b) const;

  /// The next tensor argument. If it is written, it must not overlap any other.
  Tensor input(DType dtype, Shape shape, Shape stridesInElements);
  /// As `input`, for an array of pairs, whose strides count pairs. Gives the first members and the
  /// second ones, as two buffers.
  std::array<Tensor, 2> pairInput(DType dtype, const Shape &shape, const Shape &strides);
  /// The next f64 argument, of rank 0.
  Tensor scalar();
  /// Of rank 0. Integers wrap around; a float must lie in the range of an integer dtype.
  Tensor constant(DType dtype, double value);
  template <std::integral Integer> Tensor constant(DType dtype, Integer value) {
    return integerConstant(dtype, static_cast<uint64_t>(value), std::is_signed_v<Integer>);
  }
  /// An i64 of rank 0.
  Tensor size(const Dim &value);
  /// 0, 1, ..., length - 1 as i64.
  Tensor iota(const Dim &length);

  /// An elementwise operation other than Cast. The operands are broadcast.
  Tensor apply(Op op, llvm::ArrayRef<Tensor> operands);
  /// Always gives a new buffer.
  Tensor cast(Tensor tensor, DType dtype);
  Tensor copy(Tensor tensor);
  /// Reduces exactly `axes`, so an empty list copies. Any and All take any dtype and give Bool.
  /// ArgMin and ArgMax give the first i64 position, counted row-major over `axes`; NaN wins.
  Tensor reduce(Reduction reduction, Tensor tensor, llvm::ArrayRef<int> axes, bool keepdims);
  Tensor concat(llvm::ArrayRef<Tensor> parts, int axis);
  /// As `numpy.take`, but an index outside [0, size) fails the run.
  Tensor gather(Tensor table, int axis, Tensor indices);
  /// The rows at which a vector of bools is true. The caller sees to it that there are `count`.
  Tensor compress(Tensor table, Tensor mask, const Dim &count);
  /// Gives the results of the library operation of that name, whose file in this folder describes
  /// it. Attributes that are left out are zero.
  llvm::SmallVector<Tensor, 2> call(llvm::StringRef name, llvm::ArrayRef<Tensor> operands,
                                    llvm::ArrayRef<NamedAttribute> attributes = {});

  /// A copy of `value` that is differentiated as if it were `proxy`, which is broadcast and never
  /// computed. A constant proxy stops the gradient.
  Tensor customGradient(Tensor value, Tensor proxy);
  /// A copy of `value` for use in a gradient proxy, where it counts as a constant. In the gradient
  /// it is `value` itself, so that the gradient can be differentiated in turn.
  Tensor hold(Tensor value);

  /// Row-major, and a view whatever the layout: use `copy` where the framework would.
  Tensor reshape(Tensor tensor, Shape sizes);
  Tensor permute(Tensor tensor, llvm::ArrayRef<int> order);
  /// The elements `start + i * step` for i in [0, length), which must all exist.
  Tensor slice(Tensor tensor, int axis, const Dim &start, const Dim &length, const Dim &step = 1);
  Tensor broadcast(Tensor tensor, Shape sizes);

  /// `destination[...] = value`, with `value` broadcast. The two may overlap.
  void write(Tensor destination, Tensor value);
  /// How often a read or a write has needed a copy of much of a large buffer, only to merge it with
  /// earlier writes. A program that ends before such a call leaves those writes in place instead.
  unsigned wastefulCopies() const { return wastefulCopies_; }
  /// Whether the buffer is large, began as zeros, and has had too few writes to touch its pages.
  bool isMostlyZeros(Tensor tensor) const;
  /// Whether a read has needed most of the buffer in memory, merged with writes.
  bool wasMerged(Tensor tensor) const;
  /// The run fails, with nothing written, unless `condition` is true everywhere.
  void require(Tensor condition);
  /// Detects the floating-point exceptions of the present value even if nothing uses it.
  void keep(Tensor tensor);
  /// The next output: a dense buffer that gets the value of `tensor` at the end of the program.
  void output(Tensor tensor, Shape strides);
  /// As `output`, for an array of pairs.
  void pairOutput(Tensor first, Tensor second, const Shape &strides);

  /// As `numpy.matmul`, but halves give f32.
  Tensor matmul(Tensor a, Tensor b);
  Tensor mean(Tensor tensor, llvm::ArrayRef<int> axes, bool keepdims);
  Tensor softmax(Tensor tensor, int axis);
  Tensor logSoftmax(Tensor tensor, int axis);
  Tensor logsumexp(Tensor tensor, llvm::ArrayRef<int> axes, bool keepdims);

  /// A point in the program. Rolling back undoes all since then, except for the Assumptions.
  struct Mark {
    size_t nodes, tensors, buffers, writes, outputs, checks, kept;
    unsigned inputs, scalars, approximations;
  };
  Mark mark() const;
  void rollback(const Mark &mark);

  /// Notes that the call being added may round otherwise than its operations do here.
  void approximate() { ++approximationCount_; }
  /// Whether any implementation of what was added since `mark` gives the same bits. One that rounds
  /// twice in a row does not count, since another may fuse or reorder the two.
  bool isExactSince(const Mark &mark) const;

  /// The program so far. The builder stays usable.
  Graph finish();

private:
  /// A buffer seen through a chain of views.
  struct View {
    uint32_t buffer;
    /// The tensor that `step` applies to; none for the buffer itself.
    Tensor base;
    /// A view node without operands. For the buffer itself, only its dtype and shape count.
    Node step;
  };
  struct Buffer {
    NodeId initial, current;
    bool isInput;
    /// The position in `writes_` of the latest write, unless that was rolled back.
    size_t lastWrite = SIZE_MAX;
    /// Estimated numbers of elements, which a rollback leaves as they are: all that were written;
    /// those that were in memory before the latest write, and so must be copied to merge it; and
    /// the most that a read has merged, since that write and ever.
    double written = 0, settled = 0, merged = 0, mostMerged = 0;
  };
  struct Write {
    Tensor destination;
    /// What was written, and the whole buffer before that.
    NodeId value, before;
  };

  const View &view(Tensor tensor) const;
  void updateHints();
  void check(const Node &node);
  NodeId add(Node node);
  Tensor newBuffer(NodeId value, bool isInput = false);
  Tensor newBuffer(NodeId value, Shape shape, bool isInput);
  Tensor newView(Tensor base, Node step);
  Tensor integerConstant(DType dtype, uint64_t bits, bool isSigned);
  size_t axisOf(Tensor tensor, int axis) const;
  llvm::SmallVector<int64_t, 4> sortedAxes(Tensor tensor, llvm::ArrayRef<int> axes) const;
  Shape commonShape(llvm::ArrayRef<Tensor> operands);
  Tensor reduceKeepingRank(Op op, Tensor tensor, llvm::ArrayRef<int64_t> axes);
  Tensor peak(Tensor tensor, llvm::ArrayRef<int> axes);
  Tensor position(Reduction reduction, Tensor tensor, llvm::ArrayRef<int64_t> axes);

  llvm::SmallVector<Tensor, 4> viewChain(Tensor tensor) const;
  NodeId valueOf(Tensor tensor);
  /// As `valueOf`, for a value that is going to be computed.
  NodeId read(Tensor tensor);
  void judgeMerging(const Buffer &buffer, double merged);
  void noteMerging(Buffer &buffer, NodeId value);
  void noteWrite(Buffer &buffer, Tensor destination);
  double elementsOf(const Buffer &buffer) const;
  NodeId replaceSlice(NodeId whole, const Node &slice, NodeId part);
  void checkWritable(Tensor destination);
  void addStores(const Buffer &buffer, llvm::ArrayRef<const Write *> writes);

  Assumptions *assumptions_;
  Graph graph_;
  std::vector<View> views_;
  std::vector<Buffer> buffers_;
  std::vector<Write> writes_;
  std::vector<std::pair<Tensor, Shape>> outputs_;
  unsigned inputCount_ = 0, scalarCount_ = 0, approximationCount_ = 0, wastefulCopies_ = 0;
};

} // namespace sot::graph
