#include "graph/module/module.h"

#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/STLExtras.h>

#include <stdexcept>

namespace sot::graph {
namespace {

class FunctionVerifier {
public:
  FunctionVerifier(const Function &function, llvm::ArrayRef<Function> earlier, bool isEntry,
                   bool checksAbort = false)
      : earlier_(earlier), function_(function), isEntry_(isEntry), checksAbort_(checksAbort),
        states_(function_.operations.size()) {}

  void run() {
    require(!isEntry_ || function_.parameters.empty(), "the entry has no parameters");
    for (ValueId id : function_.parameters) define(id);
    enter(0);
    for (int64_t label : targets_) require(labels_.contains(label), "a jump has its label");
  }

private:
  enum State : uint8_t { Undefined, Visible, Gone };

  void require(bool holds, const char *rule) const {
    if (!holds) throw std::invalid_argument("@" + function_.name + ": " + rule);
  }

  void define(ValueId id) {
    require(id < states_.size() && states_[id] == Undefined, "a value is defined once");
    states_[id] = Visible;
    scope_.push_back(id);
  }

  void leave(size_t scopeSize) {
    while (scope_.size() > scopeSize) states_[scope_.pop_back_val()] = Gone;
  }

  const Operation &use(ValueId id) const {
    require(id < states_.size() && states_[id] == Visible && function_[id].hasValue(),
            "a value is used after its definition, within its block");
    return function_[id];
  }

  DType scalar(ValueId id) const {
    require(!use(id).isBuffer(), "an operand is a scalar");
    return function_[id].dtype;
  }

  void checkCounters(const Affine &affine) const {
    for (const Affine::Term &term : affine.terms)
      require(llvm::is_contained(counters_, term.var), "a counter is used within its loop");
  }

  /// The block's values stay visible, for the caller to end.
  void enter(BlockId id) {
    require(id < function_.blocks.size(), "a block exists");
    for (ValueId value : function_.blocks[id].operations) {
      require(value < states_.size(), "an operation exists");
      check(function_[value]);
      checkFlow(function_[value], id);
      define(value);
    }
  }

  void check(const Operation &operation) {
    using enum Operation::Kind;
    const Operation::Kind kind = operation.kind;
    const bool isEntrys = llvm::is_contained({Input, Output, Scalar, Call, OnFailure}, kind);
    require(isEntry_ ? isEntrys || kind == Local : !isEntrys,
            "the entry, and only it, names the run's arguments and calls; it does nothing else");
    require(kind != BufferParameter && kind != ScalarParameter && kind != Reduce && kind != Carry,
            "parameters and results are in no block");
    require(!isInParallel_ || (kind != Exit && kind <= Parallel),
            "a parallel loop holds no exit or other control");
    checkCounters(operation.address);
    if (operation.blockCount() > 0) return checkControl(operation);
    for (ValueId operand : operation.operands) scalar(operand);
    if (kind == Scalar) require(operation.dtype == DType::F64, "a run's scalars are f64");
    if (kind == Index)
      require(itemSize(operation.dtype) == 8 && isInteger(operation.dtype),
              "an index is an i64 or a u64");
    if (kind == Check) checkCondition(operation);
    if (kind == Keep) require(operation.operands.size() == 1, "keep takes one value");
    if (kind == Apply) checkApply(operation);
    if (kind == Call) checkCall(function_.calls.at(operation.literal));
    if (operation.accesses()) checkAccess(operation);
  }

  /// The operations for control that does not nest, and for memory that is known by its address.
  void checkFlow(const Operation &operation, BlockId block) {
    using enum Operation::Kind;
    const Operation::Kind kind = operation.kind;
    if (!llvm::is_contained({Address, Variable, Exact, Invoke, Bind, Label, Jump}, kind)) return;
    require(block == 0, "addresses, variables, labels and jumps are in a function's body");
    const llvm::ArrayRef<ValueId> operands = operation.operands;
    if (kind == Address || kind == Invoke)
      require(!operands.empty() && scalar(operands[0]) == DType::I64 &&
                  (kind == Invoke || (operands.size() == 2 && scalar(operands[1]) == DType::I64)),
              "an address is an i64");
    if (kind == Bind)
      require(operands.size() == 1 && scalar(operands[0]) == DType::I64, "a symbol is an i64");
    if (kind == Exact) {
      checkApply(operation);
      require(isInteger(operation.dtype) &&
                  llvm::is_contained({Op::Add, Op::Sub, Op::Mul}, operation.op),
              "only an integer sum, difference or product can be exact");
    }
    if (kind == Jump && !operands.empty()) checkCondition(operation);
    if (kind == Exact || kind == Jump) targets_.push_back(operation.literal);
    if (kind == Label) require(labels_.insert(operation.literal).second, "a label is placed once");
  }

  void checkCondition(const Operation &operation) const {
    require(operation.operands.size() == 1 && scalar(operation.operands[0]) == DType::Bool,
            "a condition is one bool");
  }

  void checkApply(const Operation &operation) const {
    const OpInfo &row = info(operation.op);
    require(row.is(OpInfo::Elementwise) && std::ssize(operation.operands) == row.arity,
            "an operation is elementwise, and has all its operands");
    if (operation.op == Op::Cast) return;
    const DType dtype = scalar(operation.operands.back());
    require(row.accepts(dtype), "an operation accepts its dtype");
    for (auto [position, operand] : llvm::enumerate(operation.operands))
      require(scalar(operand) ==
                  (position == 0 && hasCondition(operation.op) ? DType::Bool : dtype),
              "operands have one dtype");
    require(operation.dtype == (row.is(OpInfo::Tests) ? DType::Bool : dtype),
            "a result has its operation's dtype");
  }

  void checkAccess(const Operation &operation) const {
    const Operation &buffer = use(operation.buffer);
    require(buffer.isBuffer() && buffer.dtype == operation.dtype,
            "an access has the dtype of its buffer");
    llvm::ArrayRef<ValueId> rest = operation.operands;
    if (operation.kind == Operation::Store) {
      require(!rest.empty() && scalar(rest[0]) == buffer.dtype,
              "a stored value has its buffer's dtype");
      rest = rest.drop_front();
    }
    if (rest.empty()) return;
    require(rest.size() == 1 && isInteger(scalar(rest[0])) && itemSize(scalar(rest[0])) == 8,
            "an index is an i64 or a u64");
    require(!isInParallel_ ||
                (operation.kind == Operation::Load && buffer.kind != Operation::Local),
            "in a parallel loop, only a load from a parameter takes an index");
  }

  void checkArguments(uint32_t callee, llvm::ArrayRef<Call::Argument> arguments) const {
    require(callee < earlier_.size(), "a callee comes before its caller");
    const Function &function = earlier_[callee];
    require(arguments.size() == function.parameters.size(), "a call has all its arguments");
    require(!function.contains(Operation::Exit), "only a function that stands alone may exit");
    for (auto [argument, id] : llvm::zip(arguments, function.parameters))
      require(use(argument.value).isBuffer() == function[id].isBuffer() &&
                  function_[argument.value].dtype == function[id].dtype,
              "an argument has its parameter's type");
  }

  void checkCall(const Call &call) const {
    if (call.callee) {
      checkArguments(*call.callee, call.arguments);
      auto fails = [&](const Operation &o) {
        return (o.kind == Operation::Check && !checksAbort_) || o.op == Op::Assert;
      };
      require((!hasUndo_ && function_.contains(Operation::OnFailure)) ||
                  llvm::none_of(earlier_[*call.callee].operations, fails),
              "a call that may fail comes before the block for failure");
      return;
    }
    for (const Call::Argument &argument : call.arguments)
      require(use(argument.value).isBuffer() && argument.shape.size() == argument.strides.size(),
              "a library kernel takes buffers, with a stride for each size");
    require(!call.arguments.empty() && call.arguments[0].shape.size() >= 2,
            "a library kernel's result has two axes or more");
    if (!call.epilogue) return;
    checkArguments(*call.epilogue, call.epilogueArguments);
    require(earlier_[*call.epilogue].blocks.size() == 1, "an epilogue has no control");
    for (const Call::Argument &argument : call.epilogueArguments)
      require(!use(argument.value).isBuffer() ||
                  argument.strides.size() == call.arguments[0].shape.size(),
              "an epilogue's buffers have the rank of the result");
  }

  void checkControl(const Operation &operation) {
    using enum Operation::Kind;
    const Operation::Kind kind = operation.kind;
    require(operation.block + operation.blockCount() <= function_.blocks.size(), "a block exists");
    const Block &block = function_.blocks[operation.block];
    require(block.isParallel == (kind == Parallel), "a block is parallel if its loop is");
    require(kind != OnFailure || (block.results.empty() && !std::exchange(hasUndo_, true)),
            "there is one block for failure, without results");
    for (ValueId id : block.results)
      require(function_[id].kind == (kind == Parallel ? Reduce : Carry) &&
                  function_[id].operands.size() == (kind == Parallel ? 1 : 2),
              "a parallel loop reduces, and other control carries");
    auto checkOperands = [&](size_t position) {
      for (ValueId id : block.results)
        require(scalar(function_[id].operands[position]) == function_[id].dtype,
                "a result has the dtype of its operands");
    };
    auto defineResults = [&] { llvm::for_each(block.results, [&](ValueId id) { define(id); }); };

    if (kind == If) checkCondition(operation);
    if (kind == For || kind == While) checkOperands(0), defineResults();
    const size_t scopeSize = scope_.size();
    const bool wasInParallel = std::exchange(isInParallel_, kind == Parallel);
    if (kind == Parallel || kind == For) counters_.push_back(operation.block);
    enter(operation.block);
    if (kind == While) checkCondition(operation);
    if (kind == If) checkOperands(0), leave(scopeSize);
    if (operation.blockCount() == 2) enter(operation.block + 1);
    checkOperands(kind == Parallel ? 0 : 1);
    llvm::erase(counters_, operation.block);
    isInParallel_ = wasInParallel;
    leave(scopeSize);
    if (kind == Parallel || kind == If) defineResults();
    if (kind != Parallel) return;
    for (ValueId id : block.results)
      require(info(function_[id].op).is(OpInfo::Reduces) &&
                  info(function_[id].op).accepts(function_[id].dtype),
              "a reduction accepts its dtype");
  }

  llvm::ArrayRef<Function> earlier_;
  const Function &function_;
  bool isEntry_, checksAbort_, isInParallel_ = false, hasUndo_ = false;
  std::vector<State> states_;
  llvm::SmallVector<ValueId> scope_;
  VarList counters_;
  llvm::DenseSet<int64_t> labels_;
  std::vector<int64_t> targets_;
};

} // namespace

void verify(const Module &module) {
  if (module.functions.empty()) throw std::invalid_argument("a module needs an entry");
  const llvm::ArrayRef functions(module.functions);
  for (auto [number, function] : llvm::enumerate(functions))
    FunctionVerifier(function, functions.take_front(number), &function == &functions.back(),
                     module.checksAbort)
        .run();
}

void verify(const Function &function) { FunctionVerifier(function, {}, false).run(); }

} // namespace sot::graph
