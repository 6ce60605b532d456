#include "graph/fusion/fuse.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/STLExtras.h>

namespace sot::graph {

Temporary describeBuffer(const Graph &graph, const Fusion &fusion, BufferRef buffer) {
  if (buffer.kind == BufferRef::Scalar) return {DType::F64};
  if (buffer.kind == BufferRef::Temporary) return fusion.temporaries[buffer.index];
  if (buffer.kind == BufferRef::Output) {
    const Node &value = graph[graph.outputs[buffer.index].value];
    return {value.dtype, elementCount(value.shape)};
  }
  const Node &input = *llvm::find_if(graph.nodes, [&](const Node &node) {
    return node.op == Op::Input && node.axis() == buffer.index;
  });
  Temporary result{input.dtype, 1};
  for (auto [size, stride] : llvm::zip(input.shape, input.dims))
    if (stride != 0) result.elements *= size;
  return result;
}

namespace {

class ModuleEmitter {
public:
  ModuleEmitter(const Graph &graph, const Fusion &fusion)
      : graph_(graph), fusion_(fusion), module_{graph.hints, fusion.conditions} {}

  Module run() && {
    module_.checksAbort = graph_.device == Device::Cuda;
    module_.functions.reserve(fusion_.nests.size() + 1);
    std::vector<ValueId> calls;
    for (const Nest &nest : fusion_.nests) {
      calls.push_back(entry_.add({.kind = Operation::Call, .literal = std::ssize(entry_.calls)}));
      entry_.calls.push_back(callOf(nest));
    }
    std::vector<ValueId> &body = entry_.blocks[0].operations;
    const llvm::ArrayRef all(calls);
    llvm::append_range(body, all.take_front(fusion_.undoBegin));
    if (fusion_.undoBegin > 0) {
      entry_.append(0, {.kind = Operation::OnFailure, .block = 1});
      entry_.blocks.push_back(
          {all.take_front(fusion_.commitBegin).drop_front(fusion_.undoBegin).vec()});
    }
    llvm::append_range(body, all.drop_front(fusion_.commitBegin));
    module_.functions.push_back(std::move(entry_));
    return std::move(module_);
  }

private:
  ValueId valueOf(BufferRef buffer) {
    constexpr Operation::Kind kKinds[] = {Operation::Input, Operation::Output, Operation::Local,
                                          Operation::Scalar};
    const auto [entry, isNew] = values_.try_emplace({buffer.kind, buffer.index});
    if (!isNew) return entry->second;
    const auto [dtype, size] = describeBuffer(graph_, fusion_, buffer);
    return entry->second = entry_.append(0, {.kind = kKinds[buffer.kind],
                                             .dtype = dtype,
                                             .literal = buffer.index,
                                             .size = size});
  }

  Call::Argument argumentAt(const MemRef &memRef, const Shape &shape = {}) {
    return {valueOf(memRef.buffer), memRef.offset, shape, memRef.strides};
  }

  /// Returns the function's number.
  uint32_t add(Callee callee, std::vector<Call::Argument> &arguments) {
    for (const MemRef &memRef : callee.arguments) arguments.push_back(argumentAt(memRef));
    callee.function.name = "f" + std::to_string(module_.functions.size());
    module_.functions.push_back(std::move(callee.function));
    return module_.functions.size() - 1;
  }

  Call callOf(const Nest &nest) {
    if (!nest.libraryCall) {
      Call call;
      call.callee = add(arrange(nest, graph_), call.arguments);
      return call;
    }
    const LibraryCall &plan = *nest.libraryCall;
    Call call{{}, {}, plan.kernel.str(), plan.attributes, plan.work, plan.extraScratchFloats};
    for (const ShapedRef &tensor :
         llvm::concat<const ShapedRef>(llvm::ArrayRef(plan.out), plan.operands, plan.moreResults))
      call.arguments.push_back(argumentAt(tensor.memRef, tensor.shape));
    if (nest.epilogue) call.epilogue = add(*nest.epilogue, call.epilogueArguments);
    return call;
  }

  const Graph &graph_;
  const Fusion &fusion_;
  Module module_;
  Function entry_{"main"};
  llvm::DenseMap<std::pair<int, unsigned>, ValueId> values_;
};

} // namespace

Module emitModule(const Graph &graph, const Fusion &fusion) {
  return ModuleEmitter(graph, fusion).run();
}

} // namespace sot::graph
