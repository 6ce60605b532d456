#include "graph/cpu/processor.h"
#include "opcode/native/graph_session.h"
#include "sot/csrc/bindings.h"

#include <vector>

namespace py = pybind11;

namespace sot {
namespace {

using graph::Dim;
using graph::DType;
using graph::Tensor;
using Session = std::shared_ptr<GraphSession>;

struct Value {
  Session session;
  Tensor tensor;

  DType dtype() const { return session->builder.dtype(tensor); }
};

struct Number {
  Value value;
};

struct Size {
  Session session;
  Dim dim;
};

/// Leaves the call to the framework: this reaches the lowering as `Unsupported`.
[[noreturn]] void decline(const std::string &reason) { throw std::invalid_argument(reason); }

[[noreturn]] void declineKind(py::handle object, const char *wanted) {
  const std::string kind = py::isinstance<Value>(object)    ? "a tensor"
                           : py::isinstance<Number>(object) ? "a float that changes"
                           : py::isinstance<Size>(object)
                               ? "an int that changes"
                               : std::string("a Python ") + Py_TYPE(object.ptr())->tp_name;
  decline(kind + " in place of " + wanted);
}

} // namespace
} // namespace sot

/// Frameworks take numbers and lists for tensors, so a lowering may well pass one on.
template <> struct py::detail::type_caster<sot::Value> : type_caster_base<sot::Value> {
  bool load(handle source, bool convert) {
    if (source.is_none() || !type_caster_base::load(source, convert))
      sot::declineKind(source, "a tensor");
    return true;
  }
};

namespace sot {
namespace {

DType toDType(const std::string &name) {
  if (auto dtype = graph::parseLongName(name)) return *dtype;
  decline("the dtype " + name);
}

bool isSize(py::handle object) {
  return PyLong_Check(object.ptr()) || py::isinstance<Size>(object);
}

template <typename Integer> Integer toInteger(py::handle object) {
  try {
    return object.cast<Integer>();
  } catch (const py::cast_error &) {
    decline("an int beyond 64 bits");
  }
}

Dim toDim(py::handle object) {
  if (!isSize(object)) declineKind(object, "a number");
  return PyLong_Check(object.ptr()) ? Dim(toInteger<int64_t>(object)) : object.cast<Size &>().dim;
}

/// An argument for a parameter of graph::Builder.
template <typename Parameter> auto fromPython(py::handle object) {
  if constexpr (std::is_same_v<Parameter, Tensor>) {
    return object.cast<Value &>().tensor;
  } else if constexpr (std::is_same_v<Parameter, Dim>) {
    return toDim(object);
  } else if constexpr (std::is_same_v<Parameter, graph::Reduction>) {
    const auto name = object.cast<std::string>();
    if (const auto reduction = graph::parseReduction(name)) return *reduction;
    throw py::value_error("the graph has no reduction " + name);
  } else if constexpr (std::is_class_v<Parameter>) {
    using Item = typename Parameter::value_type;
    llvm::SmallVector<Item, 4> items;
    for (py::handle item : object) items.push_back(fromPython<Item>(item));
    return items;
  } else {
    return object.cast<Parameter>();
  }
}

struct Builder {
  Session session;

  graph::Builder *operator->() const { return &session->builder; }
  Value wrap(Tensor tensor) const { return {session, tensor}; }

  CallContext &context() const {
    static auto *const none = new CallContext;
    return session->context ? *session->context : *none;
  }

  void needCpu(const std::string &what) const {
    if (session->isCuda) decline(what + ", which CUDA kernels leave to the framework");
  }

  Tensor castIfNeeded(Tensor tensor, DType dtype) const {
    return session->builder.dtype(tensor) == dtype ? tensor : session->builder.cast(tensor, dtype);
  }

  Tensor integer(py::handle object, DType dtype) const {
    int overflow = 0;
    const int64_t value = PyLong_AsLongLongAndOverflow(object.ptr(), &overflow);
    if (overflow == 0) return session->builder.constant(dtype, value);
    return session->builder.constant(dtype, toInteger<uint64_t>(object));
  }

  /// Takes a tensor or any kind of scalar. A tensor that has the dtype is not copied.
  Tensor convert(py::handle object, DType dtype) const {
    if (py::isinstance<Value>(object)) return castIfNeeded(object.cast<Value &>().tensor, dtype);
    if (py::isinstance<Number>(object))
      return castIfNeeded(object.cast<Number &>().value.tensor, dtype);
    if (PyLong_Check(object.ptr())) return integer(object, dtype);
    if (PyFloat_Check(object.ptr())) return session->builder.constant(dtype, object.cast<double>());
    return castIfNeeded(session->builder.size(toDim(object)), dtype);
  }

  /// Scalars take the dtype of the tensors among the operands, which are never promoted.
  Value apply(graph::Op op, llvm::ArrayRef<py::handle> operands) const {
    std::optional<DType> dtype;
    for (py::handle operand :
         operands.drop_front(op == graph::Op::Select && !operands.empty() ? 1 : 0))
      if (py::isinstance<Value>(operand)) dtype = operand.cast<Value &>().dtype();
    if (!dtype) decline("no tensor among the operands");
    llvm::SmallVector<Tensor, 3> tensors;
    for (py::handle operand : operands) {
      const std::optional<Tensor> tensor = unwrapTensor(operand.ptr());
      tensors.push_back(tensor ? *tensor : convert(operand, *dtype));
    }
    return wrap(session->builder.apply(op, tensors));
  }
};

/// Frameworks take tensors for numbers, and a number may change between calls. Where Python would
/// need the value of such an argument, the lowering declines.
void declineValueOf(py::handle cls, std::initializer_list<const char *> methods) {
  const auto method = [](py::handle self, const py::args &others) -> py::object {
    if (others.empty() || py::isinstance<Value>(self) || !py::isinstance<Value>(others[0]))
      declineKind(self, "a constant");
    return py::reinterpret_borrow<py::object>(Py_NotImplemented);
  };
  for (const char *name : methods)
    cls.attr(name) = py::cpp_function(method, py::name(name), py::is_method(cls));
}

void bindValue(py::module_ &module) {
  py::class_<Value> cls(module, "Value", "A tensor of the graph.");
  cls.def_property_readonly("dtype", [](const Value &x) { return longName(x.dtype()).str(); })
      .def_property_readonly(
          "ndim", [](const Value &x) { return x.session->builder.shape(x.tensor).size(); })
      .def_property_readonly("shape", [](const Value &x) {
        py::list sizes;
        for (const Dim &size : x.session->builder.shape(x.tensor))
          sizes.append(wrapSize(x.session, size));
        return py::tuple(sizes);
      });
  declineValueOf(cls, {"__bool__", "__index__", "__len__", "__getitem__", "__floordiv__",
                       "__rfloordiv__", "__mod__", "__rmod__"});

  const auto apply = [](py::handle self, graph::Op op, llvm::ArrayRef<py::handle> operands) {
    return Builder{self.cast<Value &>().session}.apply(op, operands);
  };
  struct Operator {
    const char *name, *reflected;
    graph::Op op;
  };
  static constexpr Operator kOperators[] = {
      {"__add__", "__radd__", graph::Op::Add}, {"__sub__", "__rsub__", graph::Op::Sub},
      {"__mul__", "__rmul__", graph::Op::Mul}, {"__truediv__", "__rtruediv__", graph::Op::Div},
      {"__and__", "__rand__", graph::Op::And}, {"__or__", "__ror__", graph::Op::Or},
      {"__lt__", "__gt__", graph::Op::Less},   {"__le__", "__ge__", graph::Op::LessEqual},
  };
  for (const Operator &row : kOperators) {
    const graph::Op op = row.op;
    cls.def(row.name, [=](py::handle x, py::handle y) { return apply(x, op, {x, y}); });
    cls.def(row.reflected, [=](py::handle x, py::handle y) { return apply(x, op, {y, x}); });
  }
  cls.def("__neg__", [=](py::handle x) { return apply(x, graph::Op::Neg, {x}); });
  cls.def("__invert__", [=](py::handle x) { return apply(x, graph::Op::Not, {x}); });

  py::class_<Number> number(module, "Number", "A Python float that is known only at run time.");
  number.def_readonly("value", &Number::value);
  declineValueOf(number,
                 {"__bool__", "__index__", "__neg__", "__add__", "__radd__", "__sub__", "__rsub__",
                  "__mul__", "__rmul__", "__lt__", "__le__", "__gt__", "__ge__"});
}

/// Defines `name(self, other)` as `rule(assumptions, self, other)`, for int and Size operands.
template <typename Rule> void defineOnSizes(py::class_<Size> &cls, const char *name, Rule rule) {
  cls.def(name, [rule](const Size &self, py::handle other) -> py::object {
    if (!isSize(other)) return py::reinterpret_borrow<py::object>(Py_NotImplemented);
    auto result = rule(self.session->assumptions, self.dim, toDim(other));
    if constexpr (std::is_same_v<decltype(result), bool>)
      return py::bool_(result);
    else
      return py::cast(wrapSize(self.session, std::move(result)));
  });
}

void bindSize(py::module_ &module) {
  using Facts = graph::Assumptions;
  py::class_<Size> cls(module, "Size", "A symbolic int. Each answer it gives becomes a guard.");
  const auto arithmetic = [&](const char *name, const char *reflected, auto rule) {
    defineOnSizes(cls, name, rule);
    defineOnSizes(cls, reflected,
                  [rule](Facts &facts, const Dim &a, const Dim &b) { return rule(facts, b, a); });
  };
  static constexpr auto divisor = [](Facts &facts, const Dim &size) {
    if (facts.equal(size, 0)) decline("a size that is divided by zero");
    return size;
  };
  arithmetic("__add__", "__radd__", [](Facts &, const Dim &a, const Dim &b) { return a + b; });
  arithmetic("__sub__", "__rsub__", [](Facts &, const Dim &a, const Dim &b) { return a - b; });
  arithmetic("__mul__", "__rmul__", [](Facts &, const Dim &a, const Dim &b) { return a * b; });
  arithmetic("__floordiv__", "__rfloordiv__",
             [](Facts &f, const Dim &a, const Dim &b) { return floorDiv(a, divisor(f, b)); });
  arithmetic("__mod__", "__rmod__",
             [](Facts &f, const Dim &a, const Dim &b) { return floorMod(a, divisor(f, b)); });
  arithmetic("__lt__", "__gt__", [](Facts &f, const Dim &a, const Dim &b) { return f.less(a, b); });
  arithmetic("__ge__", "__le__",
             [](Facts &f, const Dim &a, const Dim &b) { return !f.less(a, b); });
  defineOnSizes(cls, "__eq__", [](Facts &f, const Dim &a, const Dim &b) { return f.equal(a, b); });
  defineOnSizes(cls, "__ne__", [](Facts &f, const Dim &a, const Dim &b) { return !f.equal(a, b); });
  cls.def("__neg__", [](const Size &x) { return wrapSize(x.session, -x.dim); })
      .def("__bool__", [](const Size &x) { return !x.session->assumptions.equal(x.dim, 0); })
      .def("__index__", [](const Size &x) {
        const int64_t value = x.session->assumptions.hint(x.dim);
        x.session->assumptions.equal(x.dim, value);
        return value;
      });
}

/// An attribute is a size or a sequence of sizes. Several results come as a tuple.
py::object callLibraryOp(const Builder &b, const std::string &name, const py::args &operands,
                         const py::kwargs &keywords) {
  b.needCpu(name);
  const auto tensors = fromPython<llvm::ArrayRef<Tensor>>(operands);
  std::vector<graph::NamedAttribute> attributes;
  for (auto [key, value] : keywords)
    attributes.push_back({key.cast<std::string_view>(), py::isinstance<py::sequence>(value)
                                                            ? fromPython<graph::Shape>(value)
                                                            : graph::Shape{toDim(value)}});
  py::list results;
  for (const Tensor result : b->call(name, tensors, attributes)) results.append(b.wrap(result));
  return results.size() == 1 ? py::object(results[0]) : py::tuple(results);
}

template <typename> using Handle = py::handle;

/// A method of graph::Builder that Python calls with the same arguments.
template <typename Result, typename... Parameters>
auto exposed(Result (graph::Builder::*method)(Parameters...)) {
  return [method](const Builder &b, Handle<Parameters>... arguments) {
    graph::Builder &builder = b.session->builder;
    if constexpr (std::is_void_v<Result>)
      (builder.*method)(fromPython<std::decay_t<Parameters>>(arguments)...);
    else
      return b.wrap((builder.*method)(fromPython<std::decay_t<Parameters>>(arguments)...));
  };
}

/// As `exposed`, for one that declines on CUDA.
template <typename Result, typename... Parameters>
auto exposedOnCpu(Result (graph::Builder::*method)(Parameters...), const char *what) {
  return [call = exposed(method), what](const Builder &b, Handle<Parameters>... arguments) {
    b.needCpu(what);
    return call(b, arguments...);
  };
}

void bindMethods(py::class_<Builder> &cls) {
  using Plain = graph::Builder;
  cls.def("copy", exposed(&Plain::copy))
      .def("hold", exposed(&Plain::hold))
      .def("iota", exposed(&Plain::iota))
      .def("reduce", exposed(&Plain::reduce))
      .def("concat", exposed(&Plain::concat))
      .def("compress", exposedOnCpu(&Plain::compress, "a selection by a mask"))
      .def("reshape", exposed(&Plain::reshape))
      .def("broadcast", exposed(&Plain::broadcast))
      .def("permute", exposed(&Plain::permute))
      .def("slice", exposed(&Plain::slice))
      .def("write", exposed(&Plain::write))
      .def("require", exposedOnCpu(&Plain::require, "a call whose values need a check"))
      .def("require_index", exposed(&Plain::require))
      .def("matmul", exposedOnCpu(&Plain::matmul, "a matmul"))
      .def("mean", exposed(&Plain::mean))
      .def("logsumexp", exposed(&Plain::logsumexp))
      .def("softmax", exposed(&Plain::softmax))
      .def("log_softmax", exposed(&Plain::logSoftmax))
      .def("call", callLibraryOp);
  cls.def("gather", [](const Builder &b, py::handle table, py::handle axis, py::handle indices) {
    if (b.session->givesGradient) b.needCpu("the gradient of a gather");
    return exposed(&Plain::gather)(b, table, axis, indices);
  });
  cls.def_property_readonly("is_cuda", [](const Builder &b) { return b.session->isCuda; });
  cls.def("to", [](const Builder &b, py::handle x, const std::string &dtype) {
    return b.wrap(b.convert(x, toDType(dtype)));
  });
  cls.def("apply", [](const Builder &b, const std::string &name, const py::args &operands) {
    const std::optional<graph::Op> op = graph::parseOp(name);
    if (!op) throw py::value_error("the graph has no operation " + name);
    llvm::SmallVector<py::handle, 3> handles;
    for (py::handle operand : operands) handles.push_back(operand);
    return b.apply(*op, handles);
  });
  cls.def("custom_gradient", [](const Builder &b, const Value &x, py::handle proxy) {
    return b.wrap(b->customGradient(x.tensor, b.convert(proxy, x.dtype())));
  });
  cls.def("approximate", [](const Builder &b, const Value &x) {
    b->approximate();
    return x;
  });
  cls.def("is_input", [](const Builder &b, const Value &x) { return b->isInput(x.tensor); });
  cls.def("overlaps", [](const Builder &b, const Value &x, const Value &y) {
    return b->mayOverlapPartly(x.tensor, y.tensor);
  });
  cls.def("step_alike", [](const Builder &b, const Value &x, const Value &y) {
    return b->stepAlike(x.tensor, y.tensor);
  });
  cls.def_property_readonly("results", [](const Builder &b) { return b.session->results; });
  cls.def_property_readonly("vector_bytes", [](const Builder &b) {
    return b.session->isExported ? 0 : graph::hostProcessor().vectorBytes;
  });
}

void bindContext(py::class_<Builder> &cls) {
  cls.def_property_readonly("needs_exact_bits",
                            [](const Builder &b) { return b.context().needsExactBits(); });
  cls.def(
      "exact",
      [](const Builder &b, const Value &x, bool keepsNan) {
        b.context().roundsAsFramework(keepsNan);
        return x;
      },
      py::arg("x"), py::pos_only(), py::kw_only(), py::arg("keeps_nan") = false);
  cls.def("is_row_major",
          [](const Builder &b, const Value &x) { return b.context().isRowMajor(x.tensor); });
  cls.def("share_base", [](const Builder &b, const Value &x, const Value &y) {
    return b.context().shareBase(x.tensor, y.tensor);
  });
  cls.def("count_selected", [](const Builder &b, const Value &mask, size_t axis) {
    b.needCpu("the count of a mask");
    return wrapSize(b.session, b.context().countSelected(mask.tensor, axis));
  });
  cls.def("known_count", [](const Builder &b, const Value &mask) {
    const std::optional<Dim> count = b.context().knownCount(mask.tensor);
    return count ? wrapSize(b.session, *count) : Object();
  });
  cls.def("draw", [](const Builder &b, py::handle source, py::handle shape, py::handle like) {
    b.needCpu("a random draw");
    return b.wrap(
        b.context().draw(source.ptr(), fromPython<graph::Shape>(shape), unwrapTensor(like.ptr())));
  });
  cls.def("estimate",
          [](const Builder &b, py::handle size) { return b->assumptions().hint(toDim(size)); });
  cls.def("charge", [](const Builder &b, double nanoseconds) { b.context().charge(nanoseconds); });
}

template <typename T> Object toObject(T value) { return share(py::cast(std::move(value)).ptr()); }

} // namespace

Object wrapBuilder(Session session, PyObject *results) {
  session->results = share(results);
  return toObject(Builder{std::move(session)});
}

Object wrapTensor(Session session, Tensor x) { return toObject(Value{std::move(session), x}); }
Object wrapNumber(Session session, Tensor x) { return toObject(Number{{std::move(session), x}}); }

Object wrapSize(Session session, Dim size) {
  if (size.isConstant()) return toObject(size.constant());
  return toObject(Size{std::move(session), std::move(size)});
}

std::optional<Tensor> unwrapTensor(PyObject *object) {
  if (!py::isinstance<Value>(object)) return std::nullopt;
  return py::handle(object).cast<Value &>().tensor;
}

void bindBuilder(py::module_ &module) {
  const py::handle unsupported =
      py::register_local_exception<std::invalid_argument>(module, "Unsupported", PyExc_ValueError);
  py::register_local_exception<std::overflow_error>(module, "SizeOverflow", unsupported);
  bindValue(module);
  bindSize(module);
  py::class_<Builder> cls(module, "Builder", "Adds operations to the graph of one native region.");
  bindMethods(cls);
  bindContext(cls);
}

} // namespace sot
