#include "graph/fusion/arrange.h"
#include "graph/fusion/fuse.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/STLExtras.h>

namespace sot::graph {

Temporary describeBuffer(const Graph &graph, const Fusion &fusion, BufferRef buffer) {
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
    module_.functions.reserve(fusion_.nests.size() + 1);
    std::vector<ValueId> calls;
    for (const Nest &nest : fusion_.nests) {
      calls.push_back(entry_.add({.kind = Operation::Call, .literal = std::ssize(entry_.calls)}));
      entry_.calls.push_back(nest.libraryCall ? callOf(*nest.libraryCall) : callOf(nest));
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
  ValueId valueOf(ParameterSource source) {
    constexpr Operation::Kind kKinds[] = {Operation::Input, Operation::Output, Operation::Local};
    const auto kind = source.isScalar ? Operation::Scalar : kKinds[source.buffer.kind];
    const auto [entry, isNew] = values_.try_emplace({kind, source.buffer.index});
    if (!isNew) return entry->second;
    const auto [dtype, size] =
        source.isScalar ? Temporary{DType::F64} : describeBuffer(graph_, fusion_, source.buffer);
    return entry->second = entry_.append(
               0, {.kind = kind, .dtype = dtype, .literal = source.buffer.index, .size = size});
  }

  uint32_t add(Function function) {
    function.name = "f" + std::to_string(module_.functions.size());
    module_.functions.push_back(std::move(function));
    return module_.functions.size() - 1;
  }

  Call callOf(const Nest &nest) {
    auto [function, sources] = arrange(nest, graph_);
    Call call{add(std::move(function))};
    for (ParameterSource source : sources) call.arguments.push_back({valueOf(source)});
    return call;
  }

  Call::Argument argumentAt(const MemRef &memRef, const Shape &shape = {}) {
    return {valueOf({memRef.buffer}), {{}, memRef.offset}, shape, memRef.strides};
  }

  Call callOf(const LibraryCall &plan) {
    Call call{{}, {}, plan.kernel.str(), plan.attributes, plan.work, plan.extraScratchFloats};
    for (const ShapedRef &tensor :
         llvm::concat<const ShapedRef>(llvm::ArrayRef(plan.out), plan.operands, plan.moreResults))
      call.arguments.push_back(argumentAt(tensor.memRef, tensor.shape));
    if (plan.epilogue) addEpilogue(*plan.epilogue, plan.out.memRef, call);
    return call;
  }

  void addEpilogue(const Epilogue &epilogue, const MemRef &out, Call &call) {
    Function function;
    auto parameter = [&](Operation::Kind kind, DType dtype, Call::Argument argument) {
      call.epilogueArguments.push_back(std::move(argument));
      return function.parameters.emplace_back(function.add({kind, dtype}));
    };
    auto compute = [&](const Node &node, llvm::ArrayRef<ValueId> values) {
      if (node.op == Op::Scalar)
        return parameter(Operation::ScalarParameter, node.dtype,
                         {valueOf(ParameterSource::scalar(node.ints[0]))});
      Operation operation{Operation::Apply, node.dtype, node.op};
      if (node.op == Op::Input) {
        operation.kind = Operation::Load;
        operation.buffer =
            parameter(Operation::BufferParameter, node.dtype,
                      argumentAt(node.ints[0] == 0 ? out : epilogue.operands[node.ints[0] - 1]));
      } else if (node.op == Op::Constant) {
        operation.kind = Operation::Constant;
        operation.literal = node.ints[0];
      }
      for (NodeId operand : node.operands) operation.operands.push_back(values[operand]);
      return function.append(0, std::move(operation));
    };
    std::vector<ValueId> values;
    values.reserve(epilogue.nodes.size());
    for (const Node &node : epilogue.nodes) values.push_back(compute(node, values));
    function.append(0, {.kind = Operation::Store,
                        .dtype = epilogue.nodes[0].dtype,
                        .operands = {values.back()},
                        .buffer = function.parameters[0]});
    call.epilogue = add(std::move(function));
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
