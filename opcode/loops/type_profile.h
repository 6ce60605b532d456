// What instructions have given while the driver stepped through them. Machine code checks all that
// it takes from here.
#pragma once

#include "opcode/cpython/instruction.h"
#include "opcode/loops/types.h"

#include <llvm/ADT/DenseMap.h>

namespace sot::loops {

struct Observed {
  /// No two of them have a `join`.
  llvm::SmallVector<const Type *, 2> results;
  /// A float that is not finite, or an int of over 64 bits.
  bool isUnusual = false;
  bool hasNegativeIndex = false;
  /// Arrays that are large, stretched from a size of one, or not in C's order. Or text beyond
  /// Latin-1.
  bool isIrregular = false;
  /// The arrays that it has been given, and the elements in the rows of those.
  int64_t arrays = 0, rowElements = 0;
  /// Of the iterators that it has made, if all were over short ranges of one length. Otherwise 0.
  int64_t fixedLength = 0;

  bool isShort() const { return rowElements < 8 * arrays; }
};

class TypeProfile {
public:
  void noteResult(const Instruction &instruction, PyObject *result);
  /// For an operator or a call. Any of them may be null.
  void noteOperands(const Instruction &instruction, Objects operands);
  void noteKey(const Instruction &instruction, PyObject *key);
  Observed operator[](const Instruction &instruction) const { return all.lookup(&instruction); }
  /// Grows with each piece of news.
  int64_t version() const { return changes; }

private:
  void mark(bool &flag) { changes += !std::exchange(flag, true); }

  llvm::DenseMap<const Instruction *, Observed> all;
  int64_t changes = 0;
};

} // namespace sot::loops
