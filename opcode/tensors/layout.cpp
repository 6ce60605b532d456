#include "opcode/tensors/layout.h"

#include <fmt/format.h>

#include <bit>

namespace sot {

bool Layout::isStatic() const {
  auto constant = [](const Extent &extent) { return extent.value.isConstant(); };
  return llvm::all_of(sizes, constant) && llvm::all_of(strides, constant);
}

bool Layout::bindsSymbols() const {
  return llvm::any_of(llvm::concat<const Extent>(sizes, strides), std::mem_fn(&Extent::binds));
}

Layout Layout::bound() const {
  Layout copy = *this;
  for (Extent &extent : llvm::concat<Extent>(copy.sizes, copy.strides)) extent.binds = false;
  return copy;
}

bool Layout::accepts(PyObject *tensor, TensorView &view,
                     llvm::MutableArrayRef<int64_t> symbols) const {
  return Py_IS_TYPE(tensor, type) && readTensor(*framework, tensor, view) &&
         acceptsExtents(view, symbols);
}

bool Layout::acceptsStorage(PyObject *tensor, TensorView &view,
                            llvm::MutableArrayRef<int64_t> symbols) const {
  if (!readStorage(*framework, tensor, view)) return false;
  view.signature.needsGradient = signature.needsGradient;
  return acceptsExtents(view, symbols);
}

bool Layout::acceptsExtents(const TensorView &view, llvm::MutableArrayRef<int64_t> symbols) const {
  if (std::bit_cast<uint64_t>(view.signature) != std::bit_cast<uint64_t>(signature) ||
      view.sizes.size() != sizes.size())
    return false;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    const graph::Dim &size = sizes[axis].value, &stride = strides[axis].value;
    if (!size.isConstant() || !stride.isConstant()) return bindsExtents(view, symbols);
    if (size.constant() != view.sizes[axis] || stride.constant() != view.strides[axis])
      return false;
  }
  return true;
}

[[gnu::noinline]] bool Layout::bindsExtents(const TensorView &view,
                                            llvm::MutableArrayRef<int64_t> symbols) const {
  for (size_t axis = 0; axis < sizes.size(); ++axis)
    if (!sizes[axis].accepts(view.sizes[axis], symbols) ||
        (view.sizes[axis] < 2 && !sizes[axis].value.isConstant()))
      return false;
  // One stride may be a multiple of another that is a symbol.
  for (bool binding : {true, false})
    for (size_t axis = 0; axis < strides.size(); ++axis)
      if (strides[axis].binds == binding && !strides[axis].accepts(view.strides[axis], symbols))
        return false;
  return !nesting || *nesting == view.nesting();
}

std::string Layout::str() const {
  std::string shown;
  for (const Extent &size : sizes) shown += (shown.empty() ? "" : ", ") + size.value.str();
  return fmt::format("{}[{}]", signature.typeName(), shown);
}

} // namespace sot
