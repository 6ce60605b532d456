// Python sees the engine's own records, read-only. A segment may be freed, and its weakly held
// constants may die, at any time, so they are copied into a pool that the Python objects own.
#include "opcode/native/autograd.h"
#include "opcode/report/catalog.h"
#include "opcode/report/program_text.h"
#include "opcode/segment/to_python.h"
#include "sot/csrc/bindings.h"

#include <functional>

namespace py = pybind11;

namespace sot {
namespace {

template <typename T>
concept Record = llvm::is_one_of<T, Operand, ValueCheck, Layout, Guard, Step>::value;

template <Record T> struct View {
  const T *record;
  py::object pool;

  std::array<PyObject *, 1> references() const { return {pool.ptr()}; }
};

/// A record becomes a view, a range a list, and a null pointer None.
template <typename T> py::object toPython(const T &value, const py::object &pool = {}) {
  if constexpr (Record<T>) {
    return py::cast(View<T>{&value, pool});
  } else if constexpr (std::is_convertible_v<T, PyObject *>) {
    return py::cast(share<PyObject>(value));
  } else if constexpr (std::is_convertible_v<T, llvm::StringRef>) {
    return py::cast(string(value));
  } else if constexpr (std::is_pointer_v<T>) {
    return value ? toPython(*value, pool) : py::none();
  } else if constexpr (std::is_base_of_v<py::handle, T>) {
    return value;
  } else if constexpr (requires { value.begin(); }) {
    py::list items;
    for (const auto &item : value) items.append(toPython(item, pool));
    return items;
  } else {
    return py::cast(value);
  }
}

/// Copies records, with all that views can reach from them, into one new pool.
class Copier {
public:
  /// Without `keepsConstants`, every constant operand becomes None.
  explicit Copier(bool keepsConstants = true) : keepsConstants(keepsConstants) {}

  template <typename T> py::object show(const T &records) {
    const T *copy = &records;
    keep(copy);
    return toPython(copy, owner);
  }

private:
  template <typename T> void keep(const T *&record) {
    if (!record) return;
    T copy = *record;
    keepParts(copy);
    record = pool.store(std::move(copy));
  }
  void keepParts(auto &) {}
  template <typename T> void keepParts(std::vector<T> &items) {
    for (T &item : items) keepParts(item);
  }
  void keepParts(Layout &layout) { pool.keep(asObject(layout.type)); }
  void keepParts(Location &location) {
    pool.keep(asObject(location.code));
    // The steps of one frame share its callers.
    const Location *original = location.caller;
    if (!callers.contains(original)) keep(location.caller);
    location.caller = callers.try_emplace(original, location.caller).first->second;
  }
  void keepParts(Operand &operand) {
    operand.object = keepsConstants ? pool.keep(operand.object) : nullptr;
    keep(operand.size);
    keep(operand.items);
  }
  void keepParts(ValueCheck &check) {
    keepParts(check.operand);
    keep(check.extent);
    keep(check.items);
  }
  void keepParts(Guard &guard) {
    pool.keep(guard.key);
    keepParts(guard.holder);
    keep(guard.argument);
    keepParts(guard.expected);
  }
  void keepParts(Step &step) {
    for (PyObject *object : {step.callable, step.lower, step.names}) pool.keep(object);
    keepParts(step.arguments);
    keepParts(step.result);
    keep(step.condition);
    keepParts(step.location);
  }

  bool keepsConstants;
  llvm::DenseMap<const Location *, const Location *> callers;
  py::object owner = py::cast(std::make_unique<ConstantPool>());
  ConstantPool &pool = owner.cast<ConstantPool &>();
};

/// Gathers registers and symbols, each once, in the order of their first use.
struct SlotSet {
  void add(const graph::Dim &size) {
    size.forEachSymbol(
        [&](unsigned number) { slots[py::cast(graph::Dim::symbol(number))] = true; });
  }
  void operator()(const Operand &part) {
    if (part.kind == Operand::Register) slots[py::int_(part.index)] = true;
    if (part.kind == Operand::Size) add(*part.size);
  }
  py::list list() const { return slots; }

  py::dict slots;
};

py::list slotsOf(const Operand &operand) {
  SlotSet slots;
  operand.walk(slots);
  return slots.list();
}

py::list readsOf(const Step &step) {
  SlotSet slots;
  for (const Operand &argument : step.arguments) argument.walk(slots);
  if (step.condition) slots.add(step.condition->value);
  step.result.forEachLeaf([&](const ValueCheck &leaf) {
    if (leaf.extent && !leaf.extent->binds) slots.add(leaf.extent->value);
  });
  return slots.list();
}

py::list needsOf(const Exit &exit, const Segment &segment) {
  SlotSet slots;
  llvm::DenseSet<uint32_t> followed;
  std::function<void(const Operand &)> visit = [&](const Operand &operand) {
    slots(operand);
    if (operand.kind == Operand::Made && followed.insert(operand.index).second)
      for (const Operand &part : exit.actions[operand.index].operands) part.walk(visit);
  };
  exit.forEachOperand(visit);
  if (&exit == &segment.exits.back())
    for (const Exit &earlier : llvm::drop_end(segment.exits))
      for (const Store &store : earlier.stores)
        if (store.neededUntil == noExit) store.forEachOperand(visit);
  return slots.list();
}

// In the order of the enumerators. The guards after `Call` read nothing.
constexpr std::array operandKinds{"constant", "constant", "register", "size",    "tuple",
                                  "list",     "slice",    "made",     "constant"};
constexpr std::array checkKinds{"absent", "identical", "equal",  "type",    "integer",
                                "tensor", "function",  "method", "sequence"};
constexpr std::array guardReads{"same",      "slot",  "function",  "item",       "element",
                                "length",    "other", "attribute", "other",      "dict",
                                "attribute", "cell",  "same",      "descriptor", "call"};
constexpr std::array stepKinds{"tensor", "state", "host", "check"};
static_assert(operandKinds.size() == Operand::Kept + 1 &&
              checkKinds.size() == ValueCheck::Sequence + 1 &&
              guardReads.size() == Guard::Call + 1 && stepKinds.size() == Step::Check + 1);

py::object valueOf(const Operand &operand) {
  if (operand.kind == Operand::Register) return toPython(operand.index);
  return operand.size ? toPython(operand.size) : toPython(operand.object);
}

py::object slotOf(const ValueCheck &check) {
  if (check.extent && check.extent->binds) return toPython(check.extent->value);
  return check.target >= 0 ? toPython(check.target) : py::none();
}

std::vector<const ValueCheck *> leavesOf(const ValueCheck &check) {
  std::vector<const ValueCheck *> leaves;
  check.forEachLeaf([&](const ValueCheck &leaf) { leaves.push_back(&leaf); });
  return leaves;
}

py::dict boundAxesOf(const Layout &layout) {
  py::dict axes;
  for (auto [axis, size] : llvm::enumerate(layout.sizes))
    if (size.binds) axes[py::cast(size.value)] = axis;
  return axes;
}

/// `describeObject` names only the kinds of callable that it knows, which Cython's are not.
py::object stepName(const Step &step) {
  const std::string name = describeObject(step.callable);
  if (name.find(' ') == std::string::npos) return toPython(name);
  return py::getattr(step.callable, "__qualname__", toPython(name));
}

py::list stackOf(const Step &step) {
  py::list stack;
  for (const Location *frame = &step.location; frame && frame->code; frame = frame->caller)
    stack.append(py::make_tuple(py::handle(asObject(frame->code)), frame->line));
  return stack;
}

py::object guardAsStep(const View<Guard> &view) {
  const Guard &guard = *view.record;
  if (guard.read == Guard::Condition)
    return Copier().show(Step{.kind = Step::Check, .condition = guard.condition});
  if (guard.read != Guard::Call || !guard.holder.items) return py::none();
  return Copier().show(Step{.kind = Step::Host,
                            .callable = guard.key,
                            .arguments = *guard.holder.items,
                            .names = guard.argument ? guard.argument->object : nullptr,
                            .result = guard.expected});
}

struct RegionView {
  size_t begin, end;
  std::vector<int64_t> traffic;
  std::vector<std::pair<std::string, std::vector<std::pair<uint32_t, double>>>> kernels;
};

RegionView viewOf(const Region &region, llvm::ArrayRef<int64_t> symbols) {
  RegionView view{region.begin, region.end};
  for (const std::optional<int64_t> bytes : region.code->traffic(symbols))
    if (bytes) view.traffic.push_back(*bytes);
  for (const graph::Executable *code : executablesOf(region))
    for (const auto &kernel : code->summaries())
      view.kernels.emplace_back((code == region.code.get() ? "" : "backward of ") + kernel.name,
                                kernel.origins);
  return view;
}

const char *whyUnplanned(const Segment &segment) {
  if (segment.plan) return "";
  if (segment.externalBackend) return "the callable backend runs it, with the calls that follow";
  if (segment.isSlight) return "the body of a loop has only a few calls on scalars";
  return segment.tensorCalls < settings.minGraphSize ? "the graph is below MIN_GRAPH_SIZE"
                                                     : "the backend is not native";
}

/// Its containers are made once, since Python indexes them in loops.
struct SegmentView {
  SegmentView(const Segment &segment, Copier &copier)
      : code(toPython(asObject(segment.code))), text(toPython(programText(segment))),
        steps(copier.show(segment.steps)), lastUse(toPython(segment.lastUse)),
        measured(toPython(segment.measured)), unplanned(toPython(whyUnplanned(segment))),
        serial(segment.serial), position(segment.position) {
    const std::vector<int64_t> values = segment.latest.empty() ? segment.hints : segment.latest;
    for (auto [number, value] : llvm::enumerate(values))
      symbols[py::cast(graph::Dim::symbol(number))] = value;
    for (auto [index, layout] : llvm::enumerate(segment.layouts))
      if (layout) layouts[py::int_(index)] = copier.show(*layout);
    for (const Region &region : regionsOf(segment)) regions.append(viewOf(region, values));
    for (const auto &[step, reason] : stepsLeftToFramework(segment))
      declined[py::int_(step)] = string(reason);
  }
  std::array<PyObject *, 3> references() const {
    return {guards.ptr(), steps.ptr(), layouts.ptr()};
  }

  py::object code, text, steps, lastUse, measured, unplanned;
  py::list guards, exits, regions;
  py::dict layouts, symbols, declined;
  uint64_t serial;
  int position;
  bool returns = false;
};

/// A class whose `references()` the collector sees, since a constant may lead back to a program.
template <typename T> py::class_<T> collectedClass(py::module_ &module, const char *name) {
  const traverseproc traverse = [](PyObject *self, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE(self));
    if (py::detail::is_holder_constructed(self))
      for (PyObject *object : py::handle(self).cast<const T &>().references()) Py_VISIT(object);
    return 0;
  };
  return {module, name, py::custom_type_setup([=](PyHeapTypeObject *heap) {
            heap->ht_type.tp_flags |= Py_TPFLAGS_HAVE_GC;
            heap->ht_type.tp_traverse = traverse;
          })};
}

template <Record T> struct ViewClass {
  ViewClass(py::module_ &module, const char *name) : cls(collectedClass<View<T>>(module, name)) {}

  /// `get` is a member or a function of the record.
  ViewClass &field(const char *name, auto get) {
    cls.def_property_readonly(name, [get](const View<T> &view) {
      return toPython(std::invoke(get, *view.record), view.pool);
    });
    return *this;
  }

  py::class_<View<T>> cls;
};

} // namespace

Object snapshotOf(const Segment &segment) {
  Copier copier;
  SegmentView view(segment, copier);
  std::vector<Guard> guards = segment.guards;
  for (Guard &guard : guards)
    if (guard.read == Guard::Slot)
      guard.key = slotName(segment.code, static_cast<int>(guard.holder.index));
  view.guards = copier.show(guards);
  for (const Exit &exit : segment.exits) view.exits.append(needsOf(exit, segment));
  view.returns = segment.exits.back().kind == Exit::Return;
  return share(py::cast(std::move(view)).ptr());
}

Object outlineOf(const Segment &segment) {
  Copier copier(/*keepsConstants=*/false);
  return share(py::cast(SegmentView(segment, copier)).ptr());
}

Object snapshotOf(llvm::ArrayRef<Step> steps) { return share(Copier().show(steps.vec()).ptr()); }

void bindSegment(py::module_ &module) {
  collectedClass<ConstantPool>(module, "ConstantPool");
  ViewClass<Operand>(module, "Operand")
      .field("kind", [](const Operand &x) { return operandKinds[x.kind]; })
      .field("value", valueOf)
      .field("index", &Operand::index)
      .field("items", &Operand::items)
      .field("slots", slotsOf);
  ViewClass<Layout>(module, "Layout")
      .field("framework", [](const Layout &x) { return x.framework->name; })
      .field("cls", [](const Layout &x) { return asObject(x.type); })
      .field("dtype", [](const Layout &x) { return x.signature.typeName(); })
      .field("code", [](const Layout &x) { return x.signature.code; })
      .field("bits", [](const Layout &x) { return x.signature.bits; })
      .field("device_type", [](const Layout &x) { return x.signature.deviceType; })
      .field("needs_gradient", [](const Layout &x) { return x.signature.needsGradient; })
      .field("shape", &Layout::shape)
      .field("strides", &Layout::strideShape)
      .field("bound_axes", boundAxesOf)
      .field("text", &Layout::str);
  ViewClass<ValueCheck>(module, "ValueCheck")
      .field("kind", [](const ValueCheck &x) { return checkKinds[x.kind]; })
      .field("target", &ValueCheck::target)
      .field("slot", slotOf)
      .field("operand", &ValueCheck::operand)
      .field("size", [](const ValueCheck &x) { return x.extent ? &x.extent->value : nullptr; })
      .field("items", &ValueCheck::items)
      .field("leaves", leavesOf)
      .field("is_view", &ValueCheck::isView);
  ViewClass<Guard>(module, "Guard")
      .field("read",
             [](const Guard &x) { return x.read <= Guard::Call ? guardReads[x.read] : "other"; })
      .field("holder", &Guard::holder)
      .field("key", &Guard::key)
      .field("argument", &Guard::argument)
      .field("expected", &Guard::expected)
      .cls.def("as_step", guardAsStep);
  ViewClass<Step>(module, "Step")
      .field("kind", [](const Step &x) { return stepKinds[x.kind]; })
      .field("framework", [](const Step &x) { return x.framework ? &x.framework->name : nullptr; })
      .field("function", &Step::callable)
      .field("name", stepName)
      .field("lower", &Step::lower)
      .field("arguments", &Step::arguments)
      .field("keywords", [](const Step &x) { return x.names ? itemsOf(x.names) : Objects(); })
      .field("result", &Step::result)
      .field("condition", &Step::condition)
      .field("reads", readsOf)
      .field("written", &Step::written)
      .field("writes_history", &Step::writesHistory)
      .field("draws", &Step::draws)
      .field("stack", stackOf)
      .field("path", [](const Step &x) { return pathOf(&x.location); });
  py::class_<RegionView>(module, "Region")
      .def_readonly("begin", &RegionView::begin)
      .def_readonly("end", &RegionView::end)
      .def_readonly("traffic", &RegionView::traffic)
      .def_readonly("kernels", &RegionView::kernels);
  collectedClass<SegmentView>(module, "Segment")
      .def_readonly("serial", &SegmentView::serial)
      .def_readonly("code", &SegmentView::code)
      .def_readonly("position", &SegmentView::position)
      .def_readonly("returns", &SegmentView::returns)
      .def_readonly("text", &SegmentView::text)
      .def_readonly("guards", &SegmentView::guards)
      .def_readonly("steps", &SegmentView::steps)
      .def_readonly("exits", &SegmentView::exits)
      .def_readonly("layouts", &SegmentView::layouts)
      .def_readonly("last_use", &SegmentView::lastUse)
      .def_readonly("measured", &SegmentView::measured)
      .def_readonly("symbols", &SegmentView::symbols)
      .def_readonly("regions", &SegmentView::regions)
      .def_readonly("declined", &SegmentView::declined)
      .def_readonly("unplanned", &SegmentView::unplanned);
}

} // namespace sot
