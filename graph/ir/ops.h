#pragma once

#include "graph/ir/dtype.h"

#include <llvm/ADT/ArrayRef.h>

namespace sot::graph {

enum class Op : uint8_t {
#define SOT_OP(Id, ...) Id,
#include "graph/ir/ops.def"
};

/// A named setting of a library operation.
struct Attribute {
  llvm::StringLiteral name;
  /// The number of its values.
  size_t count = 1;
  /// Whether they may depend on symbols.
  bool isSize = false;
};

/// One row of ops.def, or what the IR knows of a library operation.
struct OpInfo {
  enum Types : uint8_t {
    Bools = 1,
    Integers = 2,
    Floats = 4,
    Bits = Bools | Integers,
    Numbers = Integers | Floats,
    AnyType = Bools | Numbers,
  };
  enum Trait : uint16_t {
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
    /// Its library kernel may fail the run, even if no exception is watched.
    MayFail = 256,
    /// That kernel applies an epilogue to its only result. It then may fail, too.
    TakesEpilogue = 512,
    /// That kernel needs a stride of 1 on the last axis of its first result.
    WritesDenseRows = 1024,
  };

  Op op;
  llvm::StringLiteral name;
  /// -1 for any number.
  int arity;
  Types types;
  unsigned traits;
  int cost;
  llvm::ArrayRef<Attribute> attributes = {};
  int results = 1;

  bool is(Trait trait) const { return (traits & trait) != 0; }
  bool accepts(DType type) const;
};

/// The rows of ops.def.
llvm::ArrayRef<OpInfo> allOps();
const OpInfo &info(Op op);
std::optional<Op> parseOp(llvm::StringRef name);

/// Whether the first operand is a Bool, whatever the dtype of the others.
inline bool hasCondition(Op op) { return op == Op::Select || op == Op::Assert; }

/// The elementwise operation that a reduction repeats.
Op combiner(Op reduction);

} // namespace sot::graph
