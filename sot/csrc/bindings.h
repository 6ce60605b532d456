// The parts of `sot._core`, and the conversions that they share. `sot/_core.pyi` documents them.
#pragma once

#include "graph/ir/dim.h"
#include "opcode/cpython/python.h"

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <pybind11/type_caster_pyobject_ptr.h>

namespace pybind11::detail {

/// A constant size is a plain int.
template <> struct type_caster<sot::graph::Dim> : type_caster_base<sot::graph::Dim> {
  static handle cast(const sot::graph::Dim &size, return_value_policy, handle parent) {
    if (size.isConstant()) return PyLong_FromLongLong(size.constant());
    return type_caster_base::cast(size, return_value_policy::copy, parent);
  }
};

/// A null Object is None.
template <> struct type_caster<sot::Object> {
  static constexpr auto name = const_name("object");
  static handle cast(const sot::Object &object, return_value_policy, handle) {
    return Py_NewRef(object ? object.get() : Py_None);
  }
};

template <typename T, unsigned N>
struct type_caster<llvm::SmallVector<T, N>> : list_caster<llvm::SmallVector<T, N>, T> {};

} // namespace pybind11::detail

namespace sot {

/// The classes that lowerings use: Builder, Value, Size and Number.
void bindBuilder(pybind11::module_ &module);
/// Dim, Condition, Node and Graph; and GraphDraft, with which Python runs lowerings to get a graph.
void bindGraph(pybind11::module_ &module);
/// What a stand-in needs: BoundProgram, and calls with the cache of a translated call.
void bindInnerCalls(pybind11::module_ &module);
/// Segment and its parts.
void bindSegment(pybind11::module_ &module);

} // namespace sot
