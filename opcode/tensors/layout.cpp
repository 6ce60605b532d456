#include "opcode/tensors/layout.h"

#include <fmt/format.h>

namespace sot {

namespace {

graph::Shape valuesOf(llvm::ArrayRef<Extent> extents) {
  graph::Shape values;
  for (const Extent &extent : extents) values.push_back(extent.value);
  return values;
}

} // namespace

bool Layout::isStatic() const {
  auto constant = [](const Extent &extent) { return extent.value.isConstant(); };
  return llvm::all_of(sizes, constant) && llvm::all_of(strides, constant);
}

graph::Shape Layout::shape() const { return valuesOf(sizes); }
graph::Shape Layout::strideShape() const { return valuesOf(strides); }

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
  if (view.signature != signature || view.sizes.size() != sizes.size()) return false;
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
