// The loop-level IR: what fusion makes of a Graph, and what a back end turns into machine code.
// printer.cpp shows its syntax.
#pragma once

#include "graph/ir/ops.h"
#include "graph/module/affine.h"

#include <deque>

namespace sot::graph {

/// A position in Function::operations. It also names the operation's value, if that has one.
using ValueId = uint32_t;
/// A position in Function::blocks. The block of a counted loop is also its counter, as a VarId.
using BlockId = VarId;

struct Operation {
  enum Kind : uint8_t {
    /// Buffers. Only the entry has an Input or an Output; `literal` is its number. A Local is
    /// private to one pass through its block, and starts undefined. These three hold `size`
    /// elements. A back end may put a Local's offset in scratch memory into `address`.
    BufferParameter,
    /// The memory at the first operand, an i64, plus the second in bytes.
    Address,
    /// One element, which keeps its value across jumps. It starts undefined.
    Variable,
    Input,
    Output,
    Local,

    /// Scalars.
    ScalarParameter,
    /// The run's f64 argument number `literal`. Only in the entry.
    Scalar,
    Constant,
    /// The value of `address`.
    Index,
    /// The elementwise `op`.
    Apply,
    /// The integer Add, Sub or Mul `op`. Where that would wrap, it jumps to the label `literal`.
    Exact,
    /// What the C function at the first operand, an i64, returns for the others. It may do
    /// anything.
    Invoke,
    /// `buffer[address]`; with an operand, `buffer[address + operand * size]`.
    Load,
    /// A result of a Parallel: the reduction `op` of the operand over its passes, in any order.
    Reduce,
    /// A result of a loop: the first operand, and after each pass the second. Of an If: the first
    /// or the second, by the branch taken.
    Carry,

    /// Effects. Store puts its first operand where Load would read, given the second.
    Store,
    /// Fails the run if the operand is false. The function goes on.
    Check,
    /// Computes the operand for its floating-point exceptions.
    Keep,
    /// Asks for `buffer[address]`, which need not exist.
    Prefetch,
    /// Function::calls[literal]. Only in the entry.
    Call,
    /// Only in a function's body. From here on, the symbol `literal` has the value of the operand.
    Bind,
    /// Only in a function's body, for control that does not nest. `literal` numbers the label. A
    /// Jump with an operand is taken if that is true. Each way to a use must pass the definition.
    Label,
    Jump,
    /// Only in a function that stands alone. Ends it, with the number `literal` and its operands
    /// as live values.
    Exit,

    /// Control. The passes of a Parallel do not depend on each other; those of a For run in order.
    Parallel,
    For,
    /// Runs `block`, and as long as the operand is then true, `block + 1` and `block` again.
    While,
    /// Runs `block` if the operand is true, and otherwise `block + 1`.
    If,
    /// Only in the entry, after all that may fail. If the run has failed, `block` undoes each call
    /// that wrote an input, in reverse order, and the run ends.
    OnFailure,
  };

  Kind kind;
  DType dtype = DType::Bool;
  Op op = Op::Constant;
  llvm::SmallVector<ValueId, 3> operands;
  int64_t literal = 0;
  ValueId buffer = 0;
  Affine address;
  Dim size;
  BlockId block = 0;
  /// The schedule of a Load: its tile is first transposed into scratch memory.
  bool isTransposed = false;
  /// Of a Jump: it is hardly ever taken.
  bool isRare = false;

  bool isBuffer() const { return kind <= Local; }
  bool hasValue() const { return kind < Store; }
  bool isEffect() const { return kind >= Store && kind <= Exit; }
  bool accesses() const { return kind == Load || kind == Store || kind == Prefetch; }
  /// How many blocks it runs, from `block` on.
  unsigned blockCount() const { return kind == While || kind == If ? 2 : kind >= Parallel ? 1 : 0; }
};

/// How a back end runs a Parallel. Fusion leaves this as it is.
struct Schedule {
  /// Passes in one vector, and vectors at a time. At most one of nested loops has lanes.
  unsigned lanes = 1, unroll = 1;
  /// The passes in a tile, or 0. Tiles cover the two innermost loops.
  unsigned tile = 0;
  /// Threads share its passes. At most one loop of a function has this.
  bool isShared = false;
  /// The loop ends at the first pass that decides its one result.
  bool isSearch = false;

  unsigned width() const { return lanes * unroll; }
  /// The passes that are done together.
  unsigned granule() const { return tile != 0 ? tile : width(); }
};

/// Operations in order. A value is visible from its operation to the end of its block.
struct Block {
  std::vector<ValueId> operations;
  /// The Reduce or Carry values of the operation whose first block this is. They outlive it.
  llvm::SmallVector<ValueId, 2> results;
  /// The passes of a Parallel or a For.
  Dim extent = 1;
  bool isParallel = false;
  Schedule schedule;
};

struct Call {
  struct Argument {
    ValueId value;
    /// Of a buffer, in elements.
    Dim offset;
    /// Only for a library kernel and its epilogue.
    Shape shape, strides;
  };
  /// An earlier function of the Module; or else `library` names a library kernel.
  std::optional<uint32_t> callee;
  std::vector<Argument> arguments;

  // The rest is for a library kernel. Its first argument is its result.
  std::string library;
  Shape attributes;
  /// In simple operations on elements.
  Dim work;
  Dim extraScratchFloats;
  /// A function without loops that then runs once for each element of the result.
  std::optional<uint32_t> epilogue;
  std::vector<Argument> epilogueArguments;
};

struct Function {
  std::string name;
  std::vector<ValueId> parameters;
  std::vector<Operation> operations;
  /// The first is the body. A block comes after the one that holds it.
  std::deque<Block> blocks{1};
  std::vector<Call> calls;

  const Operation &operator[](ValueId id) const { return operations[id]; }
  /// Adds an operation that is in no block: a parameter or a result.
  ValueId add(Operation operation);
  ValueId append(BlockId block, Operation operation);
  /// The blocks that the operations of `block` run.
  llvm::SmallVector<BlockId, 4> children(BlockId block) const;
  bool contains(Operation::Kind kind) const;
  bool hasEffects(BlockId block) const;
  /// Calls `visit` for each Dim in its blocks and operations.
  void forEachSize(llvm::function_ref<void(Dim &)> visit);
};

/// Functions over one set of symbols, whose values arrive with each run.
struct Module {
  /// Typical values of the symbols. They guide choices that affect speed.
  std::vector<int64_t> hints;
  /// A run fails at once unless these hold.
  std::vector<Condition> conditions;
  /// The last is the entry. It has no parameters and no control but OnFailure.
  std::vector<Function> functions;
  /// A false Check aborts the device's work instead of failing the run, so nothing is undone.
  bool checksAbort = false;
};

/// The cost of an operation alone, in simple instructions.
int costOf(const Operation &operation);

/// For each value, the counters that it depends on.
std::vector<VarList> findCounters(const Function &function);

/// Any function but the entry. Equal texts mean interchangeable functions.
std::string printBody(const Function &function);
std::string print(const Module &module);
/// Throws std::invalid_argument for what is malformed. It does not prove that accesses are in
/// range, or that passes are independent.
void verify(const Module &module);
/// For a function that stands alone.
void verify(const Function &function);

} // namespace sot::graph
