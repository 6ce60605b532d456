// The builtins and library functions that make iterators or use them up.
#include "opcode/simulate/rules/rules.h"

#include "opcode/record/kinds.h"

namespace sot {

namespace {

using namespace argument_roles;

bool isPlainNumber(PyObject *object) {
  return PyLong_CheckExact(object) || PyFloat_CheckExact(object) || PyBool_Check(object);
}

Object iter(const Call &call) { return call.simulator.iterate(call[0]); }

Object next(const Call &call) {
  Simulator &simulator = call.simulator;
  if (!PyIter_Check(call[0])) return call.unknown();
  if (call.size() == 2) {
    Object item = simulator.next(call[0]);
    return item ? item : share(call[1]);
  }
  // The StopIteration itself goes on, with its value.
  const Object method = simulator.special(call[0], SOT_NAME("__next__"));
  if (!wrappedSlot(method)) return simulator.callMethod(method, call[0], {}, call.tail);
  if (call.heap().find(call[0])) return call.unknown();
  simulator.advance();
  return call.native();
}

Object resume(const Call &call) {
  if (call.heap().find(call[0]) ||
      llvm::any_of(call.arguments.values.drop_front(), [&](PyObject *value) {
        return PyExceptionInstance_Check(value) && call.heap().find(value);
      }))
    return call.unknown();
  call.simulator.advance();
  return call.native();
}

Object range(const Call &call) {
  for (PyObject *bound : call.arguments.values)
    if (call.simulator.scalars().find(bound))
      call.control().breakHere({Category::ChangingLoop, "a loop's range changes between calls"});
  return fold(call);
}

Object reversed(const Call &call) {
  const Object method = call.simulator.special(call[0], SOT_NAME("__reversed__"));
  if (method && PyFunction_Check(method.get()))
    return call.simulator.callMethod(method, call[0], {}, call.tail);
  if (isAtom(call[0])) return applyRoles(call, {.roles = {Inspected}});
  if (isContainer(call[0]) || isDictView(call[0])) return applyRoles(call, {.roles = {Read}});
  // A sequence written in Python, such as a list of modules.
  Simulator &simulator = call.simulator;
  const Object item = simulator.pythonMethod(call[0], SOT_NAME("__getitem__"));
  if (method || !item || !simulator.special(call[0], SOT_NAME("__len__"))) return call.unknown();
  const Object positions = simulator.call(
      call.callable,
      {simulator.call(asObject(&PyRange_Type), {simulator.length(call[0]).get()}).get()});
  return simulator.call(asObject(&PyMap_Type), {{own(PyMethod_New(item, call[0])), positions}});
}

template <bool Wanted> Object anyOrAll(const Call &call) {
  const Object iterator = call.simulator.iterate(call[0]);
  while (Object item = call.simulator.next(iterator))
    if (call.simulator.truth(item) == Wanted) return boolean(Wanted);
  return boolean(!Wanted);
}

/// Python's own `sum` adds plain numbers, since it rounds floats in a way of its own.
Object sum(const Call &call) {
  Simulator &simulator = call.simulator;
  Object total = call.size() == 2 ? share(call[1]) : integer(0);
  if (call.size() > 2 || (call.arguments.names && !call.arguments.keyword(SOT_NAME("start"))) ||
      PyUnicode_Check(total.get()) || PyBytes_Check(total.get()) || PyByteArray_Check(total.get()))
    return call.unknown();
  const Object iterator = simulator.iterate(call[0]);
  Object numbers = own(PyList_New(0)), item;
  while (isPlainNumber(total) && (item = simulator.next(iterator)) && isPlainNumber(item) &&
         simulator.recording())
    check(PyList_Append(numbers, std::exchange(item, {})));
  const bool exhausted = isPlainNumber(total) && !item;
  if (!simulator.recording() && !exhausted) {
    if (item) check(PyList_Append(numbers, item));
    return callObject(
        call.callable,
        {{callObject(SOT_IMPORT("itertools", "chain"), {{numbers, iterator}}), total}});
  }
  auto isFloat = [](PyObject *number) { return PyFloat_Check(number); };
  if (isFloat(total) || llvm::any_of(itemsOf(numbers), isFloat))
    total = Py_SIZE(numbers.get())
                ? simulator.fold(call.callable, {{own(PyList_AsTuple(numbers)), total}})
                : total;
  else
    for (PyObject *number : itemsOf(numbers))
      total = simulator.operate(Operator::Add, {total, number});
  if (item) total = simulator.operate(Operator::Add, {total, item});
  while (!exhausted && (item = simulator.next(iterator)))
    total = simulator.operate(Operator::Add, {total, item});
  return total;
}

Object product(const Call &call) {
  Object total = integer(1);
  const Object iterator = call.simulator.iterate(call[0]);
  while (Object item = call.simulator.next(iterator))
    total = call.simulator.operate(Operator::Multiply, {total, item});
  return total;
}

Object foldLeft(const Call &call) {
  Simulator &simulator = call.simulator;
  if (!isIterable(call[1])) return call.unknown();
  const Object iterator = simulator.iterate(call[1]);
  Object total = call.size() == 3 ? share(call[2]) : simulator.next(iterator);
  if (!total) return callObject(call.callable, {{call[0], makeTuple({})}});
  while (Object item = simulator.next(iterator)) total = simulator.call(call[0], {{total, item}});
  return total;
}

template <Operator Better> Object extreme(const Call &call) {
  Simulator &simulator = call.simulator;
  const size_t count = call.arguments.positionalCount();
  PyObject *key = call.arguments.keyword(SOT_NAME("key")),
           *otherwise = call.arguments.keyword(SOT_NAME("default"));
  if (call.arguments.keywordCount() != size_t{key != nullptr} + size_t{otherwise != nullptr} ||
      (otherwise && count > 1))
    return call.unknown();
  if (count > 1 && !key && llvm::all_of(call.arguments.values, isPlainNumber)) {
    // Without a guard on which of them wins.
    const std::optional<graph::Dim> a = simulator.scalars().sizeOf(call[0]),
                                    b = simulator.scalars().sizeOf(call[1]);
    if (count == 2 && a && b && PyLong_CheckExact(call[0]) && PyLong_CheckExact(call[1]))
      return simulator.scalars().symbolicInt(
          Better == Operator::Less ? minimum(*a, *b) : maximum(*a, *b), widestInteger);
    return fold(call);
  }
  const Object iterator = simulator.iterate(
      count == 1 ? share(call[0]) : makeTuple(call.arguments.values.take_front(count)));
  Object best, bestRank;
  while (Object item = simulator.next(iterator)) {
    Object rank = key && key != Py_None ? simulator.call(key, {item.get()}) : item;
    if (best && !simulator.truth(simulator.operate(Better, {rank, bestRank}))) continue;
    best = std::move(item);
    bestRank = std::move(rank);
  }
  if (best || otherwise) return best ? best : share(otherwise);
  return callObject(call.callable, {makeTuple({}).get()});
}

/// The keys are worked out first, as CPython does, and then handed to the real sort one by one.
Object sortList(const Call &call, PyObject *list) {
  Simulator &simulator = call.simulator;
  PyObject *key = call.arguments.keyword(SOT_NAME("key")),
           *reverse = call.arguments.keyword(SOT_NAME("reverse"));
  const Object keys = makeList(itemsOf(list));
  if (key && key != Py_None)
    for (Py_ssize_t index = 0; index < Py_SIZE(keys.get()); ++index)
      check(PyList_SetItem(keys, index, simulator.call(key, {itemsOf(keys)[index]}).release()));
  if (simulator.recording())
    simulator.control.require(call.heap().guardDeep(keys, Look::Compare) &&
                                  (!reverse || call.heap().guardDeep(reverse, Look::Text)),
                              "sorting", list);
  if (simulator.recording()) call.heap().markChanged(list);
  const Object nextKey =
      callObject(SOT_IMPORT("functools", "partial"),
                 {{SOT_IMPORT("builtins", "next"), own(PyObject_GetIter(keys))}});
  return simulator.callNative(SOT_IMPORT("builtins", "list.sort"),
                              {{list, nextKey, reverse ? reverse : Py_False},
                               makeTuple({SOT_NAME("key"), SOT_NAME("reverse")})});
}

bool hasSortKeywords(const Call &call) {
  return call.arguments.keywordCount() ==
         size_t{call.arguments.keyword(SOT_NAME("key")) != nullptr} +
             size_t{call.arguments.keyword(SOT_NAME("reverse")) != nullptr};
}

Object sorted(const Call &call) {
  if (!hasSortKeywords(call)) return call.unknown();
  Object list = call.simulator.drain(call[0]);
  sortList(call, list);
  return list;
}

Object sort(const Call &call) {
  return hasSortKeywords(call) && call.heap().guardItems(call[0]) ? sortList(call, call[0])
                                                                  : call.unknown();
}

/// Each iterable is announced only when its turn comes.
Object chain(const Call &call) {
  const Object iterables =
      PyType_Check(call.callable) ? makeTuple(call.arguments.values) : share(call[0]);
  const Object iterators = applyRoles(
      {call.simulator, asObject(&PyMap_Type), {{SOT_IMPORT("builtins", "iter"), iterables}}},
      {.roles = {Chained, Iterated}});
  return call.control().made(
      callObject(SOT_IMPORT("itertools", "chain.from_iterable"), {iterators.get()}));
}

/// Sums are left to the simulator too, since the items may be tensors.
Object accumulate(const Call &call) {
  PyObject *function =
      call.size() == 2 && call[1] != Py_None ? call[1] : SOT_IMPORT("_operator", "add");
  return applyRoles({call.simulator, call.callable, {{call[0], function}}},
                    {.roles = {Iterated, Called}});
}

} // namespace

void addIterationRules(RuleTable &table) {
  table.add("builtins", "", "iter", {iter, 1, 1});
  table.add("builtins", "", "next", {next, 1, 2});
  table.add("builtins", "", "range", {range, 1, 3});
  table.add("builtins", "", "reversed", {reversed, 1, 1});
  table.add("builtins", "", "enumerate", {.roles = {Iterated, Inspected}});
  table.add("builtins", "", "zip", {.roles = {Iterated}, .repeatsLast = true});
  table.add("builtins", "", "map", {.roles = {Called, Iterated}, .repeatsLast = true});
  table.add("builtins", "", "filter", {.roles = {Predicate, Iterated}});
  table.add("builtins", "", "any", {anyOrAll<true>, 1, 1});
  table.add("builtins", "", "all", {anyOrAll<false>, 1, 1});
  table.add("builtins", "", "sum", {sum, 1, 2, true});
  table.add("builtins", "", "min", {extreme<Operator::Less>, 1, anyNumber, true});
  table.add("builtins", "", "max", {extreme<Operator::Greater>, 1, anyNumber, true});
  table.add("builtins", "", "sorted", {sorted, 1, 1, true});
  table.add("builtins", "list", "sort", {sort, 1, 1, true});
  table.add("types", "GeneratorType", "__next__ send throw close", {resume, 1, 4});
  table.add("math", "", "prod", {product, 1, 1});
  table.add("functools", "", "reduce", {foldLeft, 2, 3});

  table.add("itertools", "", "chain", {chain, 0, anyNumber});
  table.add("itertools", "", "zip_longest",
            {.roles = {Iterated}, .repeatsLast = true, .storesKeywords = true});
  table.add("itertools", "", "cycle islice pairwise batched",
            {.roles = {Iterated, Inspected, Inspected, Inspected}});
  table.add("itertools", "", "product", {.roles = {Drained}, .repeatsLast = true});
  table.add("itertools", "", "permutations combinations combinations_with_replacement",
            {.roles = {Drained, Inspected}});
  table.add("itertools", "", "takewhile dropwhile filterfalse", {.roles = {Predicate, Iterated}});
  table.add("itertools", "", "repeat", {.roles = {Stored, Inspected}});
  table.add("itertools", "", "count", {.roles = {Inspected, Inspected}});
  table.add("itertools", "", "accumulate", {accumulate, 1, 2});
  table.add("itertools", "chain", "from_iterable", {chain, 1, 1});
}

} // namespace sot
