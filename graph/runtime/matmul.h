#pragma once

#include <cstdint>

// The tiled float32 matrix product: out[i, j] is the sum over k of packed[i, k] * broadcast[j, k].
// A fourth matrix, such as a bias, may be added to that.
// Blocks of `packed` are copied so that i runs along vectors; `broadcast` is read where it lies.

namespace sot::graph::matmul {

/// One task computes at most this many values of i and of j, in passes over this many of k.
inline constexpr int64_t kBlockRows = 256, kBlockColumns = 48, kBlockDepth = 512;
inline constexpr int64_t kScratchBytes = kBlockRows * kBlockDepth * sizeof(float);

/// The order of the parameters. A matrix is its address and two strides, in elements.
enum Position : uint8_t {
  Packed = 0,
  Broadcast = 3,
  Out = 6,
  Addend = 9,
  HasAddend = 12,
  Rows,
  Columns,
  Depth,
  BatchRank,
  /// For each batch axis, innermost first: its size, and its stride in each matrix.
  BatchAxes,
};

/// Whether `run` can be used with the instruction set of `hostTarget`.
bool isAvailable();

/// A KernelFunction over the tasks, which are numbered by batch, row block and column block.
uint8_t run(const int64_t *parameters, int64_t begin, int64_t end, void *scratch);

} // namespace sot::graph::matmul
