// Writes the Module function of a loop.
#pragma once

#include "graph/module/module.h"

#include <llvm/ADT/DenseMap.h>

#include <map>

namespace sot::loops {

using graph::DType;
using Id = graph::ValueId;
using Label = int64_t;

class Writer {
public:
  /// What is in the prologue can be used anywhere. Exits and other rare code come after the body.
  enum Section : uint8_t { Prologue, Body, Exits };
  /// The operations that every way to a place has passed, so that none is written twice.
  using Numbering = llvm::DenseMap<std::tuple<int, Id, Id, Id>, Id>;

  Id parameter();
  Id constant(DType dtype, int64_t literal);
  Id integer(int64_t value) { return constant(DType::I64, value); }
  Id truth(bool value) { return constant(DType::Bool, value); }
  /// The value as any dtype.
  Id number(DType dtype, double value);
  std::optional<int64_t> literalOf(Id id) const;
  DType dtypeOf(Id id) const { return function[id].dtype; }

  Id apply(graph::Op op, llvm::ArrayRef<Id> operands);
  Id cast(Id value, DType to);
  Id select(Id condition, Id yes, Id no) { return apply(graph::Op::Select, {condition, yes, no}); }
  Id negation(Id condition) { return apply(graph::Op::Not, condition); }
  Id both(Id first, Id second) { return apply(graph::Op::And, {first, second}); }
  Id either(Id first, Id second) { return apply(graph::Op::Or, {first, second}); }
  /// `overflow` is asked for its label only if the operation is a new one.
  Id exact(graph::Op op, Id first, Id second, llvm::function_ref<Label()> overflow);
  Id invoke(DType result, Id address, llvm::ArrayRef<Id> arguments);

  /// Offsets are in bytes.
  Id load(DType dtype, Id base, Id offset);
  void store(Id base, Id offset, Id value);
  Id variable(DType dtype);
  Id read(Id variable);
  void write(Id variable, Id value);

  Label newLabel() { return labels++; }
  void place(Label label);
  void jump(Label label);
  void jumpIf(Id condition, Label label, bool isRare = false);
  /// Jumps unless the condition holds, or has been required before.
  void require(Id condition, llvm::function_ref<Label()> otherwise);
  void exit(llvm::ArrayRef<Id> values);

  /// Writes into another section for a while.
  void within(Section other, llvm::function_ref<void()> write);
  size_t size() const { return function.operations.size(); }
  graph::Function finish() &&;

  Numbering numbering;

private:
  friend class ElementLoop;

  Id add(graph::Operation operation, Section where);
  Id add(graph::Operation operation) { return add(std::move(operation), section); }
  std::optional<Id> simplify(graph::Op op, llvm::ArrayRef<Id> operands);
  graph::Operation access(graph::Operation::Kind kind, DType dtype, Id base, Id offset);

  graph::Function function{"loop"};
  std::vector<Id> sections[3];
  Section section = Body;
  graph::BlockId block = 0; ///< Not zero within an ElementLoop.
  std::map<std::pair<DType, int64_t>, Id> constants;
  std::map<std::pair<DType, Id>, Id> parameterBuffers;
  Label labels = 0;
};

} // namespace sot::loops
