// Calls: Python functions are inlined, and the libraries' callables become code or sites.
#include "opcode/loops/translate/translator.h"

#include "opcode/cpython/skip.h"
#include "opcode/tensors/framework.h"

namespace sot::loops {

namespace {

constexpr size_t deepestCalls = 8;

PyTypeObject *errorStateClass() { return asType(SOT_IMPORT("numpy", "errstate")); }
bool isErrorState(const Value &value) { return value.type->cls == errorStateClass(); }

bool isOfErrorState(PyObject *function) {
  return function == _PyType_Lookup(errorStateClass(), SOT_NAME("__enter__")) ||
         function == _PyType_Lookup(errorStateClass(), SOT_NAME("__exit__"));
}

/// Such as `random.gauss`. Its code is guarded.
bool drawsInPython(PyObject *callable) {
  return PyFunction_Check(callable) &&
         PyFunction_GET_GLOBALS(callable) == SOT_IMPORT("random", "__dict__");
}

} // namespace

bool canInline(PyObject *function) {
  PyCodeObject *code = codeOfFunction(function);
  return !findSpec(function) && !makesGenerator(code) &&
         !(code->co_flags & (CO_VARARGS | CO_VARKEYWORDS)) && (code->co_flags & CO_OPTIMIZED) &&
         !isSkipped(code) && !isOpaqueLibrary(function);
}

void Translator::call() {
  Call made{.names = instruction().object, .inputs = instruction().arg + 2};
  for (int depth = made.inputs; depth > 0; --depth)
    if (Value value = peekLazily(depth); !value.is(Kind::Unbound))
      made.arguments.push_back(std::move(value));
  Value callee = made.arguments.front();
  made.arguments.erase(made.arguments.begin());
  auto partOf = [&](Input::Source source) { return readOf({source, callee.type->input}); };
  if (callee.is(Kind::Known) && callee.type->cls == &PyMethod_Type) {
    made.arguments.insert(made.arguments.begin(), partOf(Input::Self));
    callee = partOf(Input::Function);
  }
  if (callee.is(Kind::Known) && unwrapTranslated(samples[callee.type->input]))
    callee = partOf(Input::Wrapped);
  const bool leavesContext = setsTraps && callee.type == objectType(&PyMethod_Type);
  if (leavesContext ||
      (callee.is(Kind::Known) && !made.arguments.empty() && isErrorState(made.arguments[0]) &&
       PyFunction_Check(samples[callee.type->input]) &&
       isOfErrorState(samples[callee.type->input])))
    return addSite({}, made.inputs, intern({Kind::None}));
  if (!callee.is(Kind::Known)) throw Decline{"what is called changes within the loop"};

  PyObject *sample = samples[callee.type->input];
  made.callable = knownAs(callee);
  // Only a ufunc can take an expression as it is.
  if (!isNativeUfunc(made.callable) && made.callable != SOT_IMPORT("builtins", "abs"))
    materializeAll(made.arguments);
  if (translateTensorCall(made, sample)) return;
  if (PyCode_Check(made.callable) && canInline(sample)) return inlineCall(callee.type->input, made);
  if (PyCFunction_Check(sample) && Py_IS_TYPE(made.callable, &PyMethodDescr_Type))
    made.arguments.insert(made.arguments.begin(), partOf(Input::Self));
  for (Value &argument : made.arguments) argument = asNumber(argument);
  if (translateBuiltin(made) || translateArrayCall(made) || translateDraw(made)) return;
  Site site;
  site.mayDrop = drawsInPython(sample);
  if (!site.mayDrop && !isLibraryCallable(made.callable, site.mayDrop))
    throw Decline{"it calls " + describeObject(sample)};
  generalSite(made.inputs, std::move(site));
}

void Translator::enterContext() {
  const Value manager = peek(1);
  if (!isErrorState(manager)) throw Decline{"a `with` block is entered"};
  hasLearnt |= !std::exchange(setsTraps, true);
  if (instruction().op == Op::BeforeWith) return addSite({}, 1, objectType(&PyMethod_Type));
  const Value method = constant(_PyType_Lookup(errorStateClass(), instruction().object));
  drop(1);
  push(method);
  finish(0, manager);
}

void Translator::inlineCall(int function, const Call &call) {
  auto *callee = reinterpret_cast<PyCodeObject *>(call.callable);
  if (path.levels.size() > deepestCalls ||
      llvm::any_of(path.levels, [&](auto &each) { return each.code == callee; }))
    throw Decline{"a function calls itself, or calls are nested deeply"};
  const DecodedCode &decoded = decode(callee);
  const Decline mismatch{"the arguments do not fit " + describeObject(samples[function])};
  const Objects names = call.names ? itemsOf(call.names) : Objects();
  const auto positional = static_cast<int>(call.arguments.size() - names.size());
  const int parameters = callee->co_argcount + callee->co_kwonlyargcount;
  if (positional > callee->co_argcount) throw Decline(mismatch);

  std::vector<Value> locals(decoded.localCount);
  for (auto [position, argument] : llvm::enumerate(call.arguments)) {
    auto slot = static_cast<int>(position);
    if (slot >= positional)
      for (slot = callee->co_posonlyargcount;
           slot < parameters &&
           PyUnicode_Compare(slotName(callee, slot), names[position - positional]) != 0;)
        ++slot;
    if (slot >= parameters || locals[slot].type) throw Decline(mismatch);
    locals[slot] = shared(argument);
  }
  for (auto [slot, local] : llvm::enumerate(locals)) {
    const bool isParameter = static_cast<int>(slot) < parameters;
    if (!local.type)
      local = isParameter ? readOf({Input::Default, function, static_cast<int>(slot)})
                          : Value{intern({})};
    if (isParameter && local.is(Kind::Unbound)) throw Decline(mismatch);
  }

  std::unique_ptr<ControlFlow> &flow = calleeFlows[callee];
  if (!flow)
    flow =
        std::make_unique<ControlFlow>(decoded, llvm::BitVector(decoded.instructions.size(), true));
  drop(call.inputs);
  path.levels.push_back({function, callee, flow.get(), static_cast<int>(path.slots.size()), 0});
  llvm::append_range(path.slots, locals);
  path.hasArrived = false;
  code->depth = std::max(code->depth, static_cast<int>(path.levels.size()));
}

void Translator::returnFromCall() {
  Value result = instruction().object ? constant(instruction().object) : peek(1);
  const bool hasOtherReturns = llvm::count_if(level().flow->code.instructions,
                                              [](auto &each) { return each.op == Op::Return; }) > 1;
  const int count = static_cast<int>(path.slots.size()) - path.levels.pop_back_val().firstSlot;
  finish(count, std::move(result));
  path.wantsMerge |= hasOtherReturns;
  path.endsStatement = hasOtherReturns;
}

} // namespace sot::loops
