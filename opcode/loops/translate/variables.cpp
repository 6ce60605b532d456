// Variables and attributes. Those that the loop never stores to are read once, before it starts.
#include "opcode/loops/translate/translator.h"

#include "opcode/record/kinds.h"
#include "opcode/tensors/framework.h"

namespace sot::loops {

namespace {

bool storesVariable(Op op) {
  return op == Op::StoreGlobal || op == Op::StoreName || op == Op::StoreCell;
}

} // namespace

void Translator::enterLoop() {
  const DecodedCode &decoded = rootFlow.code;
  path.levels = {{rootFrame, frame.code(), &rootFlow, 0, head}};
  path.slots.resize(frame.slotCount());
  independence = Independence(keepsItem());
  // Finding the frame's own stores at once saves a pass for each.
  if (inputs.empty())
    for (auto [index, each] : llvm::enumerate(decoded.instructions))
      if (rootFlow.contains(static_cast<int>(index)) && storesVariable(each.op))
        markStored(findVariable(each));
  hasLearnt = versionsAreStale = false;

  level().firstSlot = code->variableCount = static_cast<int>(storedVariables.size());
  path.slots.resize(code->variableCount + frame.slotCount());
  for (auto [home, position] : llvm::enumerate(storedVariables)) {
    Input wanted = inputs[position];
    wanted.home = static_cast<int>(home);
    findInput(std::move(wanted));
    if (inputs[position].source != Input::Name || sharedVariables.contains(position) ||
        rootFlow.isLive(head, inputs[position].name))
      path.slots[home] = inputValue(position);
  }
  auto readSlot = [&](int slot) {
    const int home = code->variableCount + slot;
    path.slots[home] = readOf({.source = Input::Slot, .index = slot, .home = home});
  };
  for (int slot = 0; slot < decoded.localCount; ++slot) {
    if (!rootFlow.assigns(slot)) continue;
    code->assignedSlots.push_back(slot);
    if (rootFlow.isLive(head, slot)) readSlot(slot);
  }
  if (decoded.instructions[head].op == Op::ForIter)
    for (int depth = iteratorSlots; depth > 0; --depth) readSlot(frame.slotCount() - depth);
  for (const Value &value : path.slots) {
    if (!value.type) continue;
    tagOf(value.type);
    const bool isIterator = &value >= &*(path.slots.end() - iteratorSlots);
    if (!isIterator ||
        !(value.is(Kind::Unbound) || (value.is(Kind::Counter) && value.type->step == 1)))
      independence.refute();
  }
  path.cells = path.slots;
  path.noteFlush();
}

bool Translator::keepsItem() const {
  const std::vector<Instruction> &all = rootFlow.code.instructions;
  if (all[head].op != Op::ForIter) return false;
  const Instruction &binding = all[head + 1];
  const bool isLocal = binding.op == Op::StoreLocal;
  if (!isLocal && binding.op != Op::StoreName) return false;
  for (auto [index, other] : llvm::enumerate(all))
    if (&other != &binding && other.op == binding.op &&
        rootFlow.contains(static_cast<int>(index)) &&
        (isLocal ? other.arg == binding.arg : other.object == binding.object))
      return false;
  return true;
}

/// Takes out what the last pass has not used, and refuses what could be stored to unseen.
void Translator::finishInputs() {
  llvm::DenseSet<int> owners;
  for (int used : usedInputs) owners.insert(inputs[used].owner);
  code->inputs = inputs;
  code->names = own(PySet_New(nullptr));
  for (auto [position, input] : llvm::enumerate(code->inputs)) {
    const auto number = static_cast<int>(position);
    if (!usedInputs.contains(number)) input = {};
    if (!inputValues.contains(number) && !owners.contains(number))
      input.type = nullptr, input.likeness = {};
    if (input.source == Input::Constant || !input.name) continue;
    check(PySet_Add(code->names, input.name));
    for (int stored : storedVariables) {
      if (stored == number || stored == input.twin || inputs[stored].name.get() != input.name.get())
        continue;
      if (input.isVariable() ||
          (PyModule_Check(samples[input.owner]) &&
           PyModule_GetDict(samples[input.owner]) == containerOf(inputs[stored], frame, samples)))
        throw Decline{"it stores to " + text(input.name) +
                      ", and reads that name in another way too"};
    }
  }
}

int Translator::findVariable(const Instruction &access) {
  switch (access.op) {
  case Op::LoadName:
  case Op::StoreName: return findInput({.source = Input::Name, .name = share(access.object)});
  case Op::LoadGlobal:
  case Op::StoreGlobal: {
    const int position = findInput({Input::Global, level().function, 0, share(access.object)});
    if (inputs[position].source == Input::Name) {
      const bool isNews = sharedVariables.insert(position).second && inputs[position].home >= 0;
      hasLearnt |= isNews, versionsAreStale |= isNews;
    }
    return position;
  }
  default: break;
  }
  const Value cell = readLocal(access.arg);
  if (!cell.is(Kind::Known) || cell.type->cls != &PyCell_Type)
    throw Decline{"a closure's variable is new in each iteration"};
  return findInput({Input::Cell, cell.type->input, 0, share(slotName(level().code, access.arg))});
}

void Translator::markStored(int input) {
  if (llvm::is_contained(storedVariables, input)) return;
  storedVariables.push_back(input);
  hasLearnt = versionsAreStale = true;
}

Value Translator::readLocal(int slot) {
  if (level().function != rootFrame || rootFlow.assigns(slot)) return localAt(slot);
  return readOf({.source = Input::Slot, .index = slot});
}

Value Translator::shared(Value value) const {
  if (value.type->isIterator()) throw Decline{"an iterator is kept in a variable"};
  value.temporaryOf = -1;
  return value;
}

void Translator::loadVariable() {
  const Instruction &load = instruction();
  Value value;
  if (load.op == Op::LoadLocal) {
    value = readLocal(load.arg);
  } else {
    const int input = findVariable(load), home = inputs[input].home;
    value = home < 0 ? inputValue(input) : path.slots[home];
  }
  // A variable that an earlier pass took for dead has no type.
  if (!value.type || value.is(Kind::Unbound)) throw Decline{"a variable is not bound"};
  const Instruction &binding = rootFlow.code.instructions[head + 1];
  if (path.levels.size() == 1 && value.is(Kind::Number) &&
      (load.op == Op::LoadLocal ? binding.op == Op::StoreLocal && binding.arg == load.arg
                                : binding.op == Op::StoreName && binding.object == load.object))
    independence.noteCounter(value.fields[0]);
  load.flag ? finishCallable(0, std::move(value)) : finish(0, std::move(value));
}

void Translator::storeVariable() {
  const Instruction &store = instruction();
  Value value = shared(peek(1));
  if (store.op == Op::StoreLocal) {
    localAt(store.arg) = std::move(value);
  } else {
    const int input = findVariable(store);
    markStored(input);
    // A callee could change the counter so.
    if (path.levels.size() > 1) independence.refute();
    if (inputs[input].home >= 0) path.slots[inputs[input].home] = std::move(value);
  }
  drop(1);
  advance();
  path.endsStatement = true;
}

std::optional<Value> Translator::attributeOf(const Value &owner, PyObject *name) {
  const Type &type = *owner.type;
  if (type.is(Kind::Known) && !storedAttributes.contains(name) &&
      plainAttribute(samples[type.input], name))
    return readOf({Input::Attribute, type.input, 0, share(name)});
  if (type.is(Kind::Number) && isComplex(type.number) &&
      (name == SOT_NAME("real") || name == SOT_NAME("imag")))
    return Value{numberType(type.number == NPY_CFLOAT ? NPY_FLOAT : NPY_DOUBLE, type.flavor),
                 {owner.fields[name == SOT_NAME("imag")]}};
  if (type.is(Kind::Number) && PyTypeNum_ISFLOAT(type.number) && name == SOT_NAME("real"))
    return owner;
  if (!type.is(Kind::Array)) return std::nullopt;

  if (name == SOT_NAME("ndim")) return pythonInteger(out.integer(type.rank));
  if (name == SOT_NAME("dtype")) return constant(descriptorOf(type.number));
  Ids sizes, strides;
  for (int axis = type.rank; axis-- > 0;)
    sizes.push_back(owner.size(axis)), strides.push_back(owner.stride(axis));
  if (name == SOT_NAME("T")) return viewOf(owner, out.integer(0), sizes, strides);
  if (name == SOT_NAME("size")) {
    Id count = out.integer(1);
    for (Id size : sizes) count = out.apply(graph::Op::Mul, {count, size});
    return pythonInteger(count);
  }
  if (name != SOT_NAME("shape")) return std::nullopt;
  Values shape;
  for (Id size : llvm::reverse(sizes)) shape.push_back(pythonInteger(size));
  return compose(Kind::Tuple, {out.integer(0)}, shape);
}

void Translator::loadAttribute() {
  const Value owner = peek(1);
  PyObject *name = instruction().object;
  const bool isMethod = instruction().op == Op::LoadMethod;
  const Type &type = *owner.type;
  PyTypeObject *cls = type.is(Kind::Array) ? &PyArray_Type : type.cls;
  if (type.is(Kind::Number) && isMethod) {
    if (type.flavor == Flavor::Either) splitFlavor(owner);
    cls = Py_TYPE(Boxer().box(type, Cell().words).get());
  }
  PyObject *inClass = cls && !hasInstanceDict(cls) ? _PyType_Lookup(cls, name) : nullptr;
  if (isMethod && inClass && PyType_HasFeature(Py_TYPE(inClass), Py_TPFLAGS_METHOD_DESCRIPTOR)) {
    // This is how CPython calls a method without binding it.
    const Value method = constant(inClass);
    drop(1);
    push(method);
    return finish(0, owner);
  }
  if (std::optional<Value> value = attributeOf(owner, name))
    return isMethod ? finishCallable(1, std::move(*value)) : finish(1, std::move(*value));
  const bool isInstance = (type.is(Kind::Object) || type.is(Kind::Known)) &&
                          !(type.is(Kind::Known) && !plainAttribute(samples[type.input], name));
  if (isMethod || !(isInstance || (inClass && findSpec(inClass))))
    throw Decline{"the attribute " + text(name) + " is not a plain one"};
  generalSite(1);
}

} // namespace sot::loops
