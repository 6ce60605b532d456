// Rules for the C callables of Python itself. Like the simulator's operations, a rule always does
// what the callable would, and breaks first where it cannot be recorded.
#pragma once

#include "opcode/simulate/simulator.h"

namespace sot {

struct Call {
  Simulator &simulator;
  PyObject *callable;
  Arguments arguments;
  Tail tail;

  PyObject *operator[](size_t index) const { return arguments[index]; }
  size_t size() const { return arguments.values.size(); }
  RecordingControl &control() const { return simulator.control; }
  Heap &heap() const { return simulator.heap(); }
  Object unknown() const { return simulator.callUnknown(callable, arguments); }
  Object native() const { return simulator.callNative(callable, arguments); }
};

namespace argument_roles {
/// How an argument is made safe for a C callable that only moves its arguments about.
enum Role : uint8_t {
  Read,      ///< A container that is read.
  Mutated,   ///< A container that is changed.
  Stored,    ///< A value that is only moved.
  Inspected, ///< A number, string or slice that is looked at.
  Key,       ///< A value that is hashed.
  Keys,      ///< An iterable of those.
  Compared,  ///< A value that is compared with the items of the first argument.
  Drained,   ///< An iterable that is used up.
  Iterated,  ///< An iterable that is advanced later.
  Mapping,   ///< A mapping, or an iterable of pairs.
  Called,    ///< A function that is called.
  Predicate, ///< A function whose result is tested.
  Chained,   ///< `iter`, called on the iterables of a chain.
};
} // namespace argument_roles

/// Either a function, or the roles of the arguments of a callable that only moves them about.
struct Rule {
  Object (*function)(const Call &) = nullptr;
  /// With a function: how many arguments it takes, all positional. Other calls break.
  size_t fewest = 0, most = 0;
  bool takesKeywords = false;
  llvm::SmallVector<argument_roles::Role, 4> roles; ///< Of the positional arguments.
  bool repeatsLast = false;
  bool storesKeywords = false; ///< Otherwise they are `Inspected`.

  Object apply(const Call &call) const;
};

constexpr size_t anyNumber = SIZE_MAX;

const Rule *findRule(PyObject *callable);

/// Collects rules. Names that this Python lacks are passed over.
class RuleTable {
public:
  /// Each of the space-separated `names` is looked up under `owner`, as in ("builtins", "dict").
  void add(const char *module, const char *owner, llvm::StringRef names, const Rule &rule);
  void add(PyObject *callable, const Rule &rule);
  const Rule *find(PyObject *callable) const;

private:
  llvm::DenseMap<const void *, Rule> rules;
};

void addScalarRules(RuleTable &table);
void addObjectRules(RuleTable &table);
void addContainerRules(RuleTable &table);
void addIterationRules(RuleTable &table);
void addStateRules(RuleTable &table);
void addPsdbRules(RuleTable &table);
/// For the function behind `np.errstate`, which is known only once its framework is.
const Rule *findErrorStateRule(PyObject *callable);
/// Likewise for `np.allclose` and `np.array_equal`.
const Rule *findComparisonRule(PyObject *callable);

/// What the layer that defines the wrappers of `symbolic_translate` teaches about them.
struct WrapperRules {
  void (*add)(RuleTable &table) = nullptr;
  /// Calls what the callable wraps. Null if it is no wrapper that a recording may look through.
  Object (*callThrough)(const Call &call) = nullptr;
};
inline constinit WrapperRules wrapperRules;

/// Whether this is `psdb.fallback`, whose call deoptimises the frame.
bool asksForFallback(PyObject *callable);

/// The rule of a pure function of values.
template <Look How = Look::Text> Object fold(const Call &call) {
  return call.simulator.fold(call.callable, call.arguments, How);
}
Object applyRoles(const Call &call, const Rule &rule);

/// Whether instances of a class can be made within a segment.
bool canInstantiate(Simulator &simulator, PyTypeObject *type);

} // namespace sot
