#include "graph/module/module.h"

#include <llvm/ADT/STLExtras.h>

namespace sot::graph {

ValueId Function::add(Operation operation) {
  operations.push_back(std::move(operation));
  return static_cast<ValueId>(operations.size() - 1);
}

ValueId Function::append(BlockId block, Operation operation) {
  return blocks[block].operations.emplace_back(add(std::move(operation)));
}

llvm::SmallVector<BlockId, 4> Function::children(BlockId block) const {
  llvm::SmallVector<BlockId, 4> list;
  for (ValueId id : blocks[block].operations)
    for (unsigned i = 0; i < operations[id].blockCount(); ++i)
      list.push_back(operations[id].block + i);
  return list;
}

bool Function::contains(Operation::Kind kind) const {
  return llvm::any_of(operations, [&](const Operation &other) { return other.kind == kind; });
}

bool Function::hasEffects(BlockId block) const {
  return llvm::any_of(blocks[block].operations,
                      [&](ValueId id) { return operations[id].isEffect(); });
}

void Function::forEachSize(llvm::function_ref<void(Dim &)> visit) {
  for (Block &block : blocks) visit(block.extent);
  for (Operation &operation : operations) {
    visit(operation.size);
    visit(operation.address.offset);
    for (Affine::Term &term : operation.address.terms) visit(term.coefficient);
  }
}

int costOf(const Operation &operation) {
  if (operation.kind == Operation::Apply) return info(operation.op).cost;
  const bool isFree =
      operation.isBuffer() || operation.blockCount() > 0 || operation.kind == Operation::Prefetch;
  return isFree ? 0 : 1;
}

namespace {

void findCountersIn(const Function &function, BlockId id, VarList around,
                    std::vector<VarList> &counters) {
  auto inherit = [&](ValueId value, llvm::ArrayRef<VarId> others) {
    for (VarId var : others)
      if (!llvm::is_contained(counters[value], var)) counters[value].push_back(var);
  };
  const Block &block = function.blocks[id];
  if (block.isParallel) around.push_back(id);
  for (ValueId value : block.operations) {
    const Operation &operation = function[value];
    if (operation.kind == Operation::Local) inherit(value, around);
    if (operation.accesses()) inherit(value, counters[operation.buffer]);
    for (const Affine::Term &term : operation.address.terms) inherit(value, term.var);
    for (ValueId operand : operation.operands) inherit(value, counters[operand]);
    for (unsigned i = 0; i < operation.blockCount(); ++i)
      findCountersIn(function, operation.block + i, around, counters);
  }
  // No Carry lies within a Parallel.
  if (!block.isParallel) return;
  for (ValueId result : block.results) {
    inherit(result, counters[function[result].operands[0]]);
    llvm::erase(counters[result], id);
  }
}

} // namespace

std::vector<VarList> findCounters(const Function &function) {
  std::vector<VarList> counters(function.operations.size());
  findCountersIn(function, 0, {}, counters);
  return counters;
}

} // namespace sot::graph
