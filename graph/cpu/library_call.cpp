// Writes the parameters that routines/routines.h reads.

#include "graph/cpu/library_call.h"

#include "graph/cpu/processor.h"
#include "graph/runtime/library/kernels.h"

#include <llvm/Support/xxhash.h>

namespace sot::graph {
namespace {

using Parameters = std::vector<Parameter>;

std::shared_ptr<const MachineCode> codeOf(llvm::StringRef name) {
  return std::make_shared<const MachineCode>(MachineCode{
      library::findKernel(name), llvm::xxh3_64bits(name), "library kernel " + name.str() + "\n"});
}

void addInteger(Parameters &parameters, const Dim &value) {
  parameters.push_back({Parameter::Integer, {}, value});
}

void addOperand(Parameters &parameters, const ShapedRef &tensor) {
  parameters.push_back(
      {Parameter::Pointer, tensor.place.buffer, tensor.place.offset * itemSize(tensor.dtype)});
  addInteger(parameters, std::ssize(tensor.shape));
  for (auto [size, stride] : llvm::zip(tensor.shape, tensor.place.strides)) {
    addInteger(parameters, size);
    addInteger(parameters, stride);
  }
}

/// The kernel for one block. Its symbols are the block's rows and columns, and then the strides, so
/// that layers of different sizes share it.
class EpilogueBinder {
public:
  EpilogueBinder(const LibraryCall &routine, const Epilogue &epilogue)
      : epilogue_(epilogue), rank_(routine.out.shape.size()), places_{routine.out.place} {
    llvm::append_range(places_, epilogue.operands);
  }

  Kernel bind(Parameters &parameters) {
    const Nest nest = formNest();
    Graph sizes;
    sizes.hints.assign(2 + strides_.size(), kTypicalSize);
    Kernel kernel = schedule(nest, sizes);
    vectorize(kernel, sizes, hostProcessor().vectorBytes);
    // It gets neither a range nor scratch memory.
    kernel.sharedLoop.reset();
    kernel.tiling.reset();
    const Call call = bindParameters(kernel);
    parameters.push_back({Parameter::Code});
    addInteger(parameters, std::ssize(call.parameters));
    for (const Parameter &parameter : call.parameters) addFormula(parameters, parameter);
    return kernel;
  }

private:
  static constexpr int64_t kTypicalSize = 64;

  Affine addressIn(const MemRef &place, const Index &block) {
    Shape strides;
    for (const Dim &stride : llvm::ArrayRef(place.strides).take_back(2)) {
      const bool isPlain = stride == 0 || stride == 1;
      strides.push_back(isPlain ? stride : Dim::symbol(2 + strides_.size()));
      if (!isPlain) strides_.push_back(stride);
    }
    return Affine::address(block, strides, 0);
  }

  Nest formNest() {
    Nest nest;
    const unsigned inner = places_[0].strides[rank_ - 2] == 1 ? 0 : 1;
    const VarId outerLoop = nest.loops.child(kNoVar, Dim::symbol(1 - inner));
    const VarId innerLoop = nest.loops.child(outerLoop, Dim::symbol(inner));
    Index block(2, Affine::of(outerLoop));
    block[inner] = Affine::of(innerLoop);
    dtypes_.resize(places_.size());
    for (const Node &node : epilogue_.nodes) {
      Expr expr{Expr::Apply, node.dtype, node.op, {node.operands.begin(), node.operands.end()}};
      if (node.op == Op::Input) {
        const auto number = static_cast<unsigned>(node.ints[0]);
        dtypes_[number] = node.dtype;
        expr = {.kind = Expr::Load,
                .dtype = node.dtype,
                .buffer = {BufferRef::Temporary, number},
                .affine = addressIn(places_[number], block)};
      } else if (node.is(OpInfo::Source)) {
        expr.kind = node.op == Op::Constant ? Expr::Constant : Expr::Scalar;
        expr.literal = node.ints[0];
      }
      nest.add(std::move(expr));
    }
    nest.statements.push_back({Statement::Store, innerLoop,
                               static_cast<ExprId>(nest.exprs.size() - 1), nest.exprs[0].buffer,
                               nest.exprs[0].affine});
    return nest;
  }

  void addFormula(Parameters &parameters, Parameter constant) const {
    Shape factors(rank_ + 2, 0);
    if (constant.kind == Parameter::Pointer) {
      const MemRef &place = places_[constant.buffer.index];
      const int bytes = itemSize(dtypes_[constant.buffer.index]);
      for (auto [factor, stride] : llvm::zip(factors, place.strides)) factor = stride * bytes;
      constant = {Parameter::Pointer, place.buffer, place.offset * bytes};
    } else if (constant.kind == Parameter::Integer) {
      const unsigned symbol = constant.value.asSymbol().value();
      constant.value = symbol < 2 ? 0 : strides_[symbol - 2];
      if (symbol < 2) factors[rank_ + symbol] = 1;
    }
    parameters.push_back(constant);
    for (const Dim &factor : factors) addInteger(parameters, factor);
  }

  const Epilogue &epilogue_;
  size_t rank_;
  std::vector<MemRef> places_;
  std::vector<DType> dtypes_;
  Shape strides_;
};

} // namespace

BoundLibraryCall bindLibraryCall(const LibraryCall &routine) {
  BoundLibraryCall result{codeOf(routine.kernel)};
  Parameters &parameters = result.call.parameters;
  parameters.assign(2, {Parameter::Integer});
  addOperand(parameters, routine.out);
  for (const ShapedRef &operand : routine.operands) addOperand(parameters, operand);
  for (const ShapedRef &other : routine.moreResults) addOperand(parameters, other);
  parameters[0].value = std::ssize(parameters);
  for (const Dim &attribute : routine.attributes) addInteger(parameters, attribute);
  parameters[1].value = std::ssize(parameters);
  if (routine.epilogue)
    result.epilogue = EpilogueBinder(routine, *routine.epilogue).bind(parameters);
  else
    addInteger(parameters, 0);

  constexpr int64_t kLineFloats = 16;
  const Dim floats = routine.extraScratchFloats + library::kScratchFloats;
  result.call.scratchBytes = floorDiv(floats, kLineFloats) * (kLineFloats * itemSize(DType::F32));
  result.call.work = routine.work;
  return result;
}

} // namespace sot::graph
