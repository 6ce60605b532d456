// Writes a pass over the elements of arrays, as nested `parallel` loops.
#pragma once

#include "opcode/loops/translate/writer.h"

namespace sot::loops {

class ElementLoop {
public:
  struct Stream {
    Id buffer = 0;
    graph::Affine address;
  };

  ElementLoop(Writer &out, llvm::ArrayRef<Id> sizes);

  /// Its strides are in bytes, and belong to the last axes.
  Stream addStream(DType dtype, Id data, llvm::ArrayRef<Id> strides);
  /// `body` may give a Bool for its element. The result then tells whether all of those were true.
  std::optional<Id> write(unsigned lanes, llvm::function_ref<std::optional<Id>()> body);

  // For the body.
  Id load(const Stream &stream);
  void store(const Stream &stream, Id value);

private:
  graph::Dim dimOf(Id value);

  Writer &out;
  llvm::SmallVector<graph::BlockId, 4> blocks;
  unsigned symbols = 0;
};

} // namespace sot::loops
