// Lets the frameworks keep a tensor's data in one of the blocks of `graph/runtime/blocks.h`. The
// tensor owns the block as it would own any memory, and returns it when it dies.
#pragma once

#include "opcode/cpython/python.h"

namespace sot {

/// While this lives, the arrays that NumPy makes in this thread take blocks, unless the user has
/// installed a memory handler.
class RecyclingArrays : NonCopyable {
public:
  RecyclingArrays();
  ~RecyclingArrays();

private:
  Object previous;
};

/// A NumPy array of bytes in a block.
Object recycledBytes(int64_t count);

/// The address of a `c10::Allocator` of blocks, for the PyTorch releases that the adapter names.
uintptr_t torchBlockAllocator();

} // namespace sot
