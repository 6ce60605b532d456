#include "opcode/tensors/framework.h"

#include "opcode/cpython/hook.h"
#include "opcode/tensors/access.h"

#include <llvm/ADT/DenseMap.h>

#include <array>
#include <dlfcn.h>

namespace sot {

namespace {

struct TypeEntry {
  const Framework *framework = nullptr;
  TypeRole role = TypeRole::None;
};

struct Registry {
  std::vector<const Framework *> frameworks;
  llvm::DenseMap<PyObject *, llvm::SmallVector<const OpSpec *, 1>> specs;
  llvm::DenseMap<PyTypeObject *, TypeEntry> types;
};

/// Never destroyed: static destructors run after the interpreter has gone.
Registry &registry() {
  static auto *instance = new Registry;
  return *instance;
}

/// A field that lives for good, or null for None.
PyObject *field(PyObject *record, const char *name) {
  Object value = own(PyObject_GetAttrString(record, name));
  return value == Py_None ? nullptr : value.release();
}

Objects listField(PyObject *record, const char *name) {
  return itemsOf(own(PySequence_Tuple(field(record, name))).release());
}

Probe parseProbe(PyObject *pair) { return {itemsOf(pair)[0], itemsOf(pair)[1] == Py_True}; }

ThreadRules parseThreads(PyObject *facts) {
  ThreadRules rules{.getter = field(facts, "getter"),
                    .workerMarks = listField(facts, "worker_marks")};
  for (PyObject *variable : listField(facts, "variables"))
    rules.variables.push_back(text(variable));
  // The search covers what the module links to, and no other package's copy of those libraries.
  void *module = dlopen(PyBytes_AS_STRING(field(facts, "extension")), RTLD_LAZY | RTLD_NOLOAD);
  if (!module) throw std::runtime_error("its extension module is not loaded");
  auto find = [&](const char *name) { return reinterpret_cast<int (*)()>(dlsym(module, name)); };
  for (PyObject *counter : listField(facts, "counters"))
    if (auto *function = find(text(counter).c_str())) rules.counters.push_back(function);
  PyObject *serial = field(facts, "serial_elements");
  auto *parallel = reinterpret_cast<graph::OpenMp::Parallel *>(dlsym(module, "GOMP_parallel"));
  if (!serial || !parallel) return rules;
  rules.serialElements = PyLong_AsLongLong(serial);
  rules.isForkedChild = field(facts, "is_forked_child") == Py_True;
  rules.openMp = {parallel, find("omp_get_thread_num")};
  rules.openMpProcessors = find("omp_get_num_procs");
  return rules;
}

constexpr size_t errorStatesKept = 4;

void addSpecs(const Framework &framework, Objects rows) {
  for (PyObject *entry : rows) {
    const auto *spec = new OpSpec(parseSpec(framework, itemsOf(entry)[1]));
    // pybind11 wraps each method, and it is the function inside that gets called.
    PyObject *callable = itemsOf(entry)[0];
    if (PyInstanceMethod_Check(callable)) callable = PyInstanceMethod_GET_FUNCTION(callable);
    registry().specs[callable].push_back(spec);
  }
}

} // namespace

OpSpec parseSpec(const Framework &framework, PyObject *row) {
  if (!PyTuple_Check(row) || Py_SIZE(row) != 5) {
    PyErr_SetString(PyExc_TypeError, "expected an OpSpec");
    throw PythonError{};
  }
  Objects fields = itemsOf(row);
  auto optional = [](PyObject *value) { return value == Py_None ? Object() : share(value); };
  return {&framework,
          static_cast<CallKind>(PyLong_AsLong(fields[0])),
          own(PySequence_Tuple(fields[1])),
          optional(fields[2]),
          optional(fields[3]),
          optional(fields[4])};
}

void registerFramework(PyObject *description) {
  auto *framework = new Framework{.name = text(field(description, "name")),
                                  .modes = listField(description, "modes"),
                                  .gradientModes = listField(description, "gradient_modes"),
                                  .matrixModes = listField(description, "matrix_modes"),
                                  .constructorModes = listField(description, "constructor_modes"),
                                  .autocastModes = listField(description, "autocast_modes"),
                                  .permission = field(description, "permission"),
                                  .discover = field(description, "discover"),
                                  .allocator = field(description, "allocator"),
                                  .stridedAllocator = field(description, "strided_allocator"),
                                  .bumpVersions = field(description, "bump_versions"),
                                  .complexLowering = field(description, "complex_lowering"),
                                  .autocastLowering = field(description, "autocast_lowering")};
  framework->tensorType = asType(listField(description, "tensor_types").front());
  if (PyObject *cuda = field(description, "cuda")) {
    framework->cudaAllocator = field(cuda, "allocator");
    framework->cudaLowering = field(cuda, "lowering");
    framework->cudaModes = listField(cuda, "modes");
  }
  if (PyObject *overrides = field(description, "overrides")) {
    framework->overrideHook = field(overrides, "hook");
    framework->overrideMarker = field(overrides, "marker");
    framework->overridesAreEnabled = field(overrides, "is_enabled");
  }
  if (PyObject *flag = field(description, "gradient_flag"))
    framework->gradientFlag = parseProbe(flag);
  for (PyObject *probe : listField(description, "readable_if"))
    framework->readableIf.push_back(parseProbe(probe));
  for (PyObject *probe : listField(description, "writable_if"))
    framework->writableIf.push_back(parseProbe(probe));
  framework->writesAny = field(description, "writes_any");
  if (PyObject *bytes = field(description, "byte_types")) {
    framework->dtypeAttribute = itemsOf(bytes).front();
    framework->byteTypes = itemsOf(bytes).drop_front();
  }
  if (PyObject *mode = field(description, "grad_mode")) {
    framework->getGradMode = itemsOf(mode)[0];
    framework->setGradMode = itemsOf(mode)[1];
  }
  if (PyObject *errors = field(description, "float_errors")) {
    framework->errorVariable = field(errors, "variable");
    framework->inspectErrors = field(errors, "inspect");
    framework->makeErrorState = field(errors, "make");
    framework->amendErrorSettings = field(errors, "amend");
  }
  framework->threads = parseThreads(
      callObject(SOT_IMPORT("sot._frameworks.threads", "describe"), {field(description, "name")}));
  prepareAccess(*framework, asObject(framework->tensorType));

  Registry &known = registry();
  addSpecs(*framework, listField(description, "rows"));
  for (auto [name, role] : {std::pair{"tensor_types", TypeRole::Tensor},
                            {"value_types", TypeRole::Value},
                            {"handle_types", TypeRole::Handle},
                            {"sequence_types", TypeRole::Sequence}})
    for (PyObject *type : listField(description, name))
      known.types[asType(type)] = {framework, role};
  known.frameworks.push_back(framework);
}

void extendFramework(const std::string &name, PyObject *extension) {
  for (const Framework *framework : frameworks()) {
    if (framework->name != name) continue;
    addSpecs(*framework, listField(extension, "rows"));
    for (PyObject *type : listField(extension, "handle_types"))
      registry().types[asType(type)] = {framework, TypeRole::Handle};
  }
}

llvm::ArrayRef<const Framework *> frameworks() { return registry().frameworks; }

const OpSpec *findSpec(PyObject *callable, Objects arguments) {
  auto found = registry().specs.find(callable);
  if (found == registry().specs.end()) return nullptr;
  for (PyObject *argument : arguments)
    if (const Framework *framework = frameworkOf(argument)) {
      for (const OpSpec *spec : llvm::reverse(found->second))
        if (spec->framework == framework) return spec;
      break;
    }
  return found->second.size() == 1 || arguments.empty() ||
                 found->second.front()->framework == found->second.back()->framework
             ? found->second.back()
             : nullptr;
}

const OpSpec *discoverSpec(PyObject *callable) {
  const auto [framework, role] = registry().types.lookup(Py_TYPE(callable));
  if (role != TypeRole::Value || !framework->discover) return nullptr;
  Unobserved unobserved;
  const Object spec = callObject(framework->discover, {callable});
  if (spec == Py_None) return nullptr;
  addSpecs(*framework, makeTuple({callable, spec}).release());
  return findSpec(callable);
}

TypeRole roleOf(PyTypeObject *type) { return registry().types.lookup(type).role; }

const Framework *frameworkOf(PyObject *object) {
  TypeEntry entry = registry().types.lookup(Py_TYPE(object));
  return entry.role == TypeRole::Tensor ? entry.framework : nullptr;
}

const Framework *frameworkDefining(PyObject *function) {
  const std::string module = text(dictItem(PyFunction_GET_GLOBALS(function), SOT_NAME("__name__")));
  for (const Framework *framework : frameworks())
    if (llvm::StringRef(module).split('.').first == framework->name) return framework;
  return nullptr;
}

// The variable's values are immutable, so these two keep their answers for the latest few.

Object errorValue(const Framework &framework) {
  PyObject *found = nullptr;
  check(PyContextVar_Get(framework.errorVariable, Py_None, &found));
  return Object::steal(found);
}

ErrorState errorState(const Framework &framework) {
  struct Known {
    Object value;
    ErrorState state;
  };
  static auto *const latest = new std::array<Known, errorStatesKept>;
  static size_t answers = 0;
  if (!framework.errorVariable) return {};
  const Object value = errorValue(framework);
  for (const Known &known : *latest)
    if (value == known.value || value == known.state.raising) return known.state;
  const Object answer = callObject(framework.inspectErrors);
  const ErrorState state{static_cast<unsigned>(PyLong_AsLong(itemsOf(answer)[0])),
                         share(itemsOf(answer)[1])};
  (*latest)[answers++ % errorStatesKept] = {value, state};
  return state;
}

Object amendedErrorState(const Framework &framework, PyObject *settings) {
  struct Known {
    Object before, settings, after;
  };
  static auto *const latest = new std::array<Known, errorStatesKept>;
  static size_t answers = 0;
  const Object before = errorValue(framework);
  for (const Known &known : *latest)
    if (before == known.before && known.settings == settings) return known.after;
  Object after = callObject(settings);
  (*latest)[answers++ % errorStatesKept] = {before, share(settings), after};
  return after;
}

} // namespace sot
