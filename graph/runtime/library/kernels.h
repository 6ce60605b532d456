#pragma once

#include "graph/runtime/launch_table.h"
#include "graph/runtime/library/simd.h"
#include "graph/runtime/team.h"

#include <string_view>

// The kernels that are compiled ahead of time, since fused loops cannot express them, or cannot
// block them for caches and registers. They read their operands where they lie, and keep nothing
// between runs. Elements are float32 unless a kernel says otherwise.

namespace sot::graph::library {

/// A tensor among the parameters: its address, its Element, its rank, and each axis's size and
/// stride.
class Operand {
public:
  explicit Operand(const int64_t *fields) : fields_(fields) {}

  Element element() const { return static_cast<Element>(fields_[1]); }
  int64_t rank() const { return fields_[2]; }
  /// Negative axes count from the end.
  int64_t size(int64_t axis) const { return fields_[3 + 2 * (axis < 0 ? axis + rank() : axis)]; }
  int64_t stride(int64_t axis) const { return fields_[4 + 2 * (axis < 0 ? axis + rank() : axis)]; }
  float *data() const { return reinterpret_cast<float *>(fields_[0]); }
  const int64_t *end() const { return fields_ + 3 + 2 * rank(); }

  /// The last two axes are matrices, and the others number them.
  int64_t matrixCount() const;
  /// Where one begins, in elements.
  int64_t offset(int64_t matrix) const;
  Matrix matrix(int64_t number) const { return {data() + offset(number), stride(-2), stride(-1)}; }
  /// The same for any dtype that a Source takes.
  Source source(int64_t number) const {
    Source result{reinterpret_cast<std::byte *>(fields_[0]), stride(-2), stride(-1), element()};
    result.data += offset(number) * result.itemSize();
    return result;
  }

private:
  const int64_t *fields_;
};

/// A generated kernel that finishes a block of the result in place, while the cache still holds it.
///
/// Its fields are the kernel's address or zero, its number of parameters, and for each of those a
/// constant and the factors for: the block's position on every axis, its rows and its columns.
class Epilogue {
public:
  static constexpr int64_t kMaxParameters = 48;

  Epilogue(const int64_t *fields, Operand out) : fields_(fields), out_(out) {}
  /// False if the kernel fails the run.
  bool apply(int64_t matrix, Range rows, Range columns) const;

private:
  const int64_t *fields_;
  Operand out_;
};

/// One call of a library kernel. Results depend neither on the number of threads
/// nor on who does what.
struct Task {
  const Simd &simd;
  Operand out;
  const int64_t *attributes;
  Epilogue epilogue;
  const Team &team;

  Operand operand(int number) const;
  /// Whether a block of the result holds no infinity and no NaN.
  bool isFinite(int64_t matrix, Range rows, Range columns) const;
  float *scratch(int worker) const { return reinterpret_cast<float *>(team.scratch(worker)); }
};

/// The scratch memory of every library kernel, to which some add their own.
inline constexpr int64_t kScratchFloats = int64_t{1} << 19;

/// `[..., M, K]` by `[..., K, N]`, which may both be the same kind of half, or float64 like the
/// result. Beside float32 or halves, the second may be int8. The attribute tells whether to fail if
/// a result is not finite.
bool multiply(const Task &task);
bool multiplyDoubles(const Task &task);

/// These take `[images, channels, height, width]` with dense rows, and give
/// `[images, channels, positions]`. For each of the two axes, their attributes are the fields of a
/// WindowAxis; a flag follows. `convolve` also takes dense filters, as `[groups, channels out,
/// channels in * taps]`, and its flag has it fail if a result is not finite. The filters may be
/// halves, and then the images must hold only values of that dtype.
bool convolve(const Task &task);
/// The same for `[groups, channels in, channels out * taps]` float32 filters. The window moves over
/// the result, whose sizes are given as its positions.
bool convolveTransposed(const Task &task);
/// It needs scratch memory for a further matrix of this size, or with a column for each tap.
inline constexpr int64_t kScatteredRows = 256, kScatteredColumns = 192;
/// With the flag it gives the number of the greatest tap instead.
bool poolMaximum(const Task &task);

/// Takes the images of a convolution and the gradient of its result, both with dense rows, and the
/// attributes of its window. Gives the gradient of its filters.
bool correlate(const Task &task);

/// Takes queries, keys, values, a scale and an additive mask. The first three may be halves. The
/// attributes tell whether to heed the mask, and whether each query sees only the keys up to its
/// own position. It fails if a result is not finite, or a key or value that some queries do not
/// see.
bool attend(const Task &task);
/// `attend` needs this many more floats of scratch memory for each feature of a query or a value.
inline constexpr int64_t kAttentionFloatsPerFeature = 512;

/// Takes `[steps, batch, gates * size]` terms, `[gates * size, size]` weights, their
/// `[gates * size]` bias, and the first `[batch, size]` hidden state and cell, all with dense rows.
/// Gives `[steps + 1, batch, size]`: each step's hidden state, and then the last cell. The
/// attribute is a Cell. It fails if a result is not finite. No epilogue.
bool recur(const Task &task);
/// It needs scratch memory for the weights, with `size` rounded up to a multiple of this.
inline constexpr int64_t kRecurrentUnits = 64;

/// Takes dense `[groups, count, width]` slices and `[count]` i64 rows, and gives their sums as
/// `[groups, rows, width]`. The attribute is the size of a float, which may also be 8. No epilogue.
bool scatter(const Task &task);

/// Takes dense `[length]` bools, and gives the `[1, count]` i64 positions of those that are true.
/// It fails if there are more or fewer. No epilogue, no scratch.
bool findNonzero(const Task &task);
int64_t countTrue(const uint8_t *bools, int64_t length);

/// Takes a `[size, width]` table, `[count, 1]` i64 positions and `[count, width]` rows, and gives
/// the changed table. The attributes tell whether the elements are floats, their size, and whether
/// to add. No epilogue, no scratch.
bool put(const Task &task);

/// Takes a dense table and dense keys, and gives `[1, count]` i64 positions. The attributes tell
/// whether those are f64 or else i64, and whether a key goes after its equals. No epilogue, no
/// scratch.
bool searchSorted(const Task &task);

/// Takes dense `[groups, count, width]` terms, and gives `[groups, width]` sums. The attribute is
/// the size of a float, which may also be 8. No epilogue, no scratch.
bool sumInOrder(const Task &task);
/// A pairwise sum ends in this many running sums.
inline constexpr int64_t kPairwiseLanes = 8;

/// These take and give `[..., positions, lanes]`, and the extrema also give i64 positions. The
/// attributes tell whether the elements are floats, and their size, 4 or 8; for a sum or a product
/// also whether to accumulate in double, and whether a sum starts from +0. No epilogue, no scratch.
bool scanSum(const Task &task);
bool scanProduct(const Task &task);
bool scanMaximum(const Task &task);
bool scanMinimum(const Task &task);

/// The library kernel of that name, which takes a Team in place of scratch memory; or null.
KernelFunction findKernel(std::string_view name);

/// A KernelFunction that takes a Team. The parameters are the positions of the attributes
/// and of the Epilogue, the result, the operands, the attributes and the Epilogue.
template <bool (*Kernel)(const Task &)>
uint8_t run(const int64_t *parameters, int64_t, int64_t, void *team) {
  const Operand out(parameters + 2);
  if (out.matrixCount() == 0 || out.size(-2) == 0 || out.size(-1) == 0) return 0;
  return !Kernel({*activeSimd(), out, parameters + parameters[0],
                  Epilogue(parameters + parameters[1], out), *static_cast<const Team *>(team)});
}

} // namespace sot::graph::library
