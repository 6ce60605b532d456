// Proves that a loop's iterations could run in any order, if its arrays do not overlap.
//
// So they can if each hands no value to the next, calls nothing but mathematical functions, and
// touches an array that any of them writes only at its own counter along one axis.
#pragma once

#include "opcode/loops/code.h"
#include "opcode/loops/translate/writer.h"

#include <llvm/ADT/DenseSet.h>

namespace sot::loops {

/// Gathers the facts while one pass writes the loop.
class Independence {
public:
  explicit Independence(bool isPossible = false) : isPossible(isPossible) {}

  void refute() { isPossible = false; }
  void noteCounter(Id value) { counters.insert(value); }
  bool isCounter(Id value) const { return counters.contains(value); }
  /// `fields` are those of an input that is an array.
  void noteArray(int input, llvm::ArrayRef<Id> fields);
  /// The array has been indexed by the counter along that axis. A view has no offset.
  void noteOwnPart(llvm::ArrayRef<Id> fields, int axis, Id data, std::optional<Id> offset);

  /// The arrays that the function accesses, or nothing if there is no proof.
  std::optional<std::vector<AccessedArray>> prove(const graph::Function &function) const;

private:
  struct Array {
    int input = 0;
    llvm::SmallVector<Id> fields;
    int ownAxis = -1;
  };
  /// A bit for each array that a pointer may lead into: anywhere, or only into the own part.
  struct Origins {
    uint64_t anywhere = 0, own = 0;

    bool operator==(const Origins &) const = default;
    Origins &operator|=(Origins other) {
      return anywhere |= other.anywhere, own |= other.own, *this;
    }
  };
  std::vector<Origins> traceOrigins(const graph::Function &function) const;

  bool isPossible;
  llvm::DenseSet<Id> counters;
  std::vector<Array> arrays;
  /// By the data and the offset, the position of the array.
  std::map<std::pair<Id, std::optional<Id>>, size_t> ownParts;
};

} // namespace sot::loops
