#include "opcode/loops/translate/element_loop.h"

#include <llvm/Support/SaveAndRestore.h>

namespace sot::loops {

ElementLoop::ElementLoop(Writer &out, llvm::ArrayRef<Id> sizes) : out(out) {
  for (Id size : sizes) {
    blocks.push_back(out.function.blocks.size());
    out.function.blocks.push_back({.extent = dimOf(size), .isParallel = true});
  }
}

graph::Dim ElementLoop::dimOf(Id value) {
  if (const std::optional<int64_t> literal = out.literalOf(value)) return *literal;
  out.add({.kind = graph::Operation::Bind, .operands = {value}, .literal = symbols});
  return graph::Dim::symbol(symbols++);
}

ElementLoop::Stream ElementLoop::addStream(DType dtype, Id data, llvm::ArrayRef<Id> strides) {
  Stream stream{out.add(
      {.kind = graph::Operation::Address, .dtype = dtype, .operands = {data, out.integer(0)}})};
  const int shift = std::countr_zero(static_cast<unsigned>(itemSize(dtype)));
  for (auto [block, bytes] : llvm::zip(llvm::ArrayRef(blocks).take_back(strides.size()), strides)) {
    const std::optional<int64_t> literal = out.literalOf(bytes);
    stream.address.add(
        block, dimOf(literal ? out.integer(*literal >> shift)
                             : out.apply(graph::Op::ShiftRight, {bytes, out.integer(shift)})));
  }
  return stream;
}

std::optional<Id> ElementLoop::write(unsigned lanes, llvm::function_ref<std::optional<Id>()> body) {
  graph::Function &function = out.function;
  function.blocks[blocks.back()].schedule.lanes = lanes;
  std::optional<Id> all;
  {
    const llvm::SaveAndRestore inside(out.block, blocks.back());
    const llvm::SaveAndRestore scope(out.numbering);
    all = body();
  }
  for (size_t level = blocks.size(); level-- > 0;) {
    if (all) {
      all = function.add({graph::Operation::Reduce, DType::Bool, graph::Op::ReduceMin, {*all}});
      function.blocks[blocks[level]].results = {*all};
    }
    const llvm::SaveAndRestore around(out.block, level ? blocks[level - 1] : 0);
    out.add({.kind = graph::Operation::Parallel, .block = blocks[level]});
  }
  return all;
}

Id ElementLoop::load(const Stream &stream) {
  return out.add({.kind = graph::Operation::Load,
                  .dtype = out.dtypeOf(stream.buffer),
                  .buffer = stream.buffer,
                  .address = stream.address});
}

void ElementLoop::store(const Stream &stream, Id value) {
  out.add({.kind = graph::Operation::Store,
           .dtype = out.dtypeOf(value),
           .operands = {value},
           .buffer = stream.buffer,
           .address = stream.address});
}

} // namespace sot::loops
