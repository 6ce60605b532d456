#pragma once

#include "graph/ir/dtype.h"

#include <llvm/ADT/ArrayRef.h>

namespace sot::graph {

enum class Op : uint8_t {
#define SOT_OP(Id, ...) Id,
#include "graph/ir/ops.def"
};

/// One row of ops.def.
struct OpInfo {
  enum Types : uint8_t {
    Bools = 1,
    Integers = 2,
    Floats = 4,
    Bits = Bools | Integers,
    Numbers = Integers | Floats,
    AnyType = Bools | Numbers,
  };
  enum Trait : uint8_t {
    NoTraits = 0,
    Source = 1,
    View = 2,
    Reduces = 4,
    Elementwise = 8,
    Commutative = 16,
    /// The result is a Bool.
    Tests = 32,
    /// On floats it may raise a floating-point exception.
    Raises = 64,
    Libm = 128,
  };

  Op op;
  llvm::StringLiteral name;
  /// -1 for any number.
  int arity;
  Types types;
  unsigned traits;
  int cost;

  bool is(Trait trait) const { return (traits & trait) != 0; }
  bool accepts(DType type) const;
};

llvm::ArrayRef<OpInfo> allOps();
const OpInfo &info(Op op);
std::optional<Op> parseOp(llvm::StringRef name);

/// Whether two implementations may give other bits for the same floats.
bool isApproximate(Op op);

/// Whether the first operand is a Bool, whatever the dtype of the others.
inline bool hasCondition(Op op) { return op == Op::Select || op == Op::Assert; }

/// The elementwise operation that a reduction repeats.
Op combiner(Op reduction);

} // namespace sot::graph
