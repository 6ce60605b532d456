#pragma once

#include "graph/codegen/emitter.h"
#include "graph/cuda/schedule.h"

namespace sot::graph::cuda {

/// One of the passes through a block that a thread works on at once.
struct Pass {
  struct Counter {
    Value *value = nullptr;
    /// The counter of lane 0.
    Value *first = nullptr;
    unsigned lane = 0;
  };
  /// By block, and by operation.
  std::vector<Counter> counters;
  std::vector<Value *> values;
  /// An idle pass repeats a real one without its effects. So it reads only valid memory, and its
  /// thread meets every barrier without a branch.
  Value *isActive = nullptr;
  /// Its position among the passes of the block around its band.
  size_t parent = 0;
};
using Passes = std::vector<Pass>;

/// Counters and addresses. Nothing is computed twice, so equal addresses are the same Value.
class Indexing {
public:
  /// `sizes` has an i64 for each symbol.
  Indexing(Emitter &emit, const Function &kernel, bool isNarrow, bool lanesAreWhole, Values sizes)
      : emit_(emit), kernel_(kernel), type_(emit.getIntNTy(isNarrow ? 32 : 64)),
        lanesAreWhole_(lanesAreWhole), sizes_(std::move(sizes)) {}

  /// The values of `make`, or those that it gave for an equal key, which `tag` begins.
  Values once(uint64_t tag, llvm::ArrayRef<Value *> key, llvm::function_ref<Values()> make);
  /// For code that does not dominate what follows it.
  template <typename Body> auto scoped(Body body) {
    const auto before = known_;
    auto result = body();
    known_ = before;
    return result;
  }
  /// The least tag that is free for callers.
  static constexpr uint64_t kFirstTag = 256;

  /// An unsigned integer in the type of the counters.
  Value *asCounter(Value *value) { return convert(value, type_, false); }
  Value *number(uint64_t value) const { return llvm::ConstantInt::get(type_, value); }
  Value *wide(const Dim &size) const;
  Value *add(Value *a, Value *b) { return binary(llvm::Instruction::Add, a, b); }
  Value *multiply(Value *a, Value *b) { return binary(llvm::Instruction::Mul, a, b); }
  Value *both(Value *a, Value *b) { return binary(llvm::Instruction::And, a, b); }
  Value *isBelow(Value *a, Value *b);

  /// The passes, within each of `parents`, for the items `first + n * threads` that a thread takes
  /// at once. `first` is below the band's items, give or take `threads`.
  Passes spread(const Band &band, const Passes &parents, Value *first, unsigned threads);

  /// As an i64.
  Value *evaluate(const Affine &affine, const Pass &pass);
  /// Of a Load or a Store; of lane 0, along `vectorLoop`.
  Value *address(const Operation &access, const Pass &pass, VarId vectorLoop);

private:
  Value *binary(llvm::Instruction::BinaryOps op, Value *a, Value *b);
  Value *convert(Value *value, llvm::Type *type, bool isSigned);
  Value *size(const Dim &size, llvm::Type *type) { return convert(wide(size), type, true); }
  Value *clamp(Value *value, Value *end, Value *&isActive);
  Value *divide(Value *item, const Band::Digit &digit);
  Value *sum(const Affine &affine, const Pass &pass, llvm::Type *type, VarId vectorLoop);
  void addLanes(const Band &band, size_t depth, Pass pass, Passes &passes);

  Emitter &emit_;
  const Function &kernel_;
  llvm::Type *type_;
  /// Each loop's extent is a multiple of its lanes. A constant one always is.
  bool lanesAreWhole_;
  Values sizes_;
  std::map<std::pair<uint64_t, Values>, Values> known_;
};

} // namespace sot::graph::cuda
