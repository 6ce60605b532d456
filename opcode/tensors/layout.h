// What a segment knows about a tensor.
#pragma once

#include "graph/ir/dim.h"
#include "opcode/tensors/access.h"

namespace sot {

/// Symbols stay below this, which bounds what arithmetic on them can reach.
constexpr int symbolBits = 40;
constexpr bool fitsSymbol(int64_t value) {
  return value > -(int64_t{1} << symbolBits) && value < (int64_t{1} << symbolBits);
}

/// An integer that replay either checks or, at a symbol's first use, takes as its value.
struct Extent {
  graph::Dim value;
  bool binds = false;

  bool operator==(const Extent &) const = default;
  bool accepts(int64_t actual, llvm::MutableArrayRef<int64_t> symbols) const {
    if (value.isConstant()) return value.constant() == actual;
    if (!binds) return value.evaluate(symbols) == actual;
    symbols[*value.asSymbol()] = actual;
    return fitsSymbol(actual);
  }
};

struct Layout {
  const Framework *framework = nullptr;
  PyTypeObject *type = nullptr;
  Signature signature;
  llvm::SmallVector<Extent, 4> sizes, strides;
  std::optional<uint64_t> nesting; ///< Where symbols leave `TensorView::nesting` open.

  bool operator==(const Layout &) const = default;
  bool isStatic() const;
  bool bindsSymbols() const;
  graph::Shape shape() const { return valuesOf(sizes); }
  graph::Shape strideShape() const { return valuesOf(strides); }
  /// The same layout, once its symbols have their values.
  Layout bound() const;
  /// Reads the tensor into `view` and checks it. Sizes 0 and 1 never bind a symbol.
  bool accepts(PyObject *tensor, TensorView &view, llvm::MutableArrayRef<int64_t> symbols) const;
  /// As `accepts`, for a tensor that has passed it before.
  bool acceptsStorage(PyObject *tensor, TensorView &view,
                      llvm::MutableArrayRef<int64_t> symbols) const;
  std::string str() const;

private:
  static graph::Shape valuesOf(llvm::ArrayRef<Extent> extents) {
    return graph::Shape(llvm::map_range(extents, [](const Extent &one) { return one.value; }));
  }
  bool acceptsExtents(const TensorView &view, llvm::MutableArrayRef<int64_t> symbols) const;
  bool bindsExtents(const TensorView &view, llvm::MutableArrayRef<int64_t> symbols) const;
};

} // namespace sot
