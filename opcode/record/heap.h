// What a recording has read from, and written to, the objects that existed before it.
//
// Those *outside* objects are tracked from the moment that they are read, and kept alive, so their
// addresses identify them. Any other object that the simulator meets is a constant, a tensor that
// the program made, or a *local* object: one made since the segment began. Local objects need no
// guards and no log, since an exit can describe them as it finds them.
//
// That holds only while no outside object reaches the simulator unannounced. So before C code may
// look into an outside container, the container is *adopted*: all its items are read.
#pragma once

#include "opcode/record/scalars.h"

#include <deque>

namespace sot {

struct Tracked {
  Object object;
  Operand operand;
  uint64_t place = 0;        ///< Identifies the path to the object across recordings.
  Object standIn;            ///< For a tuple with changing items: the copy that holds their boxes.
  Object attributes;         ///< Its instance dict, once read.
  Tracked *fields = nullptr; ///< A second record of the object, for what its descriptors hold.
  bool isFields = false;
  bool entered = false; ///< A function whose code and globals are guarded.
  bool adopted = false;
  bool rewritten = false; ///< Adopted and changed: an exit repeats the difference.
  bool distinct = false;  ///< Its identity has been told apart from others'.
  Object original;        ///< For an adopted list or dict: a copy of what it held before any write.
  Object length;          ///< Before any write.
  /// Dicts by key; the keys of a cell and of slots are None and the descriptors.
  /// @{
  Object known;   ///< What was found or stored, with `Heap::absent` for nothing.
  Object written; ///< The stores that an exit must repeat.
  Object added;   ///< Those of them that made a new key.
  /// @}
  std::vector<Object> appended;
  /// The addresses that a rewritten container held after the latest write, once that is over.
  std::optional<std::vector<PyObject *>> latest;

  bool isChanged() const { return rewritten || written || !appended.empty(); }
};

/// A ContextVar that was set and not yet reset.
struct ContextWrite {
  Object variable, value, token;
};

/// How deeply C code is about to look at a value.
enum class Use : uint8_t { Compare, Key, Text };

class Heap {
public:
  Heap(Trace &trace, Scalars &scalars) : trace(trace), scalars(scalars) {}

  /// Stands for a missing value in `Tracked::known` and `written`.
  static PyObject *absent();

  Tracked *find(PyObject *object) const { return index.lookup(object); }
  /// As `find`, and also for unique objects, which are tracked on demand.
  Tracked *outside(PyObject *object);
  /// Whether every replay would have an equal, immutable value here.
  bool isConstant(PyObject *object) const;
  /// Guards an outside object by identity, or announces one that a constant refers to.
  void fix(PyObject *object);

  /// Each read gives the object to go on with, which may be a box; null if nothing is there.
  /// @{
  Object readSlot(int slot, PyObject *value);
  Object classAttribute(PyTypeObject *type, PyObject *name);
  Object ownAttribute(PyObject *object, PyObject *name);
  Object attributes(PyObject *object);
  Object item(PyObject *dict, PyObject *key);
  Object cell(PyObject *cell);
  /// Through a C descriptor. A null result leaves no exception.
  Object descriptor(PyObject *descriptor, PyObject *object, bool mayVary = true);
  /// The dict behind a mapping proxy.
  Object referent(PyObject *proxy, PyObject *dict);
  /// What a pure call gave, which a guard will call again.
  Object callResult(Guard call, PyObject *value, bool mayVary);
  Object length(PyObject *container);
  /// Of a list or tuple, at an int index within its bounds.
  Object element(PyObject *sequence, PyObject *position);
  /// @}

  /// As `fix`, for a dict that other guards have already tied to a constant.
  void fixDict(PyObject *dict);
  void readFunction(PyObject *function);
  /// Guards the code and globals of a function that is about to run.
  void enterFunction(PyObject *function);
  bool isSubclass(PyTypeObject *type, PyTypeObject *base);
  /// Python's `is`.
  bool identical(PyObject *first, PyObject *second);

  /// Each write is performed on the real object, and logged if that is outside.
  /// @{
  void setItem(PyObject *dict, PyObject *key, PyObject *value);
  void setCell(PyObject *cell, PyObject *value);
  void setMember(PyObject *descriptor, PyObject *object, PyObject *value);
  void append(PyObject *list, PyObject *value);
  /// @}

  /// Lets C code move the container's items about. False if it is too big, or has odd keys.
  bool adopt(PyObject *container);
  /// Notes that C code is about to change an adopted container. False for an outside set, whose
  /// order depends on all that was ever done to it.
  bool markChanged(PyObject *container);
  /// Lets C code compare, hash or print a value, by guarding all of it. False if that could run
  /// Python code, or would not be the same on every replay.
  bool settle(PyObject *value, Use use, int depth = 0);

  /// Pins the boxes in a value and in the tuples, lists and slices inside it.
  void pinInside(PyObject *value);

  /// Guards against the aliasing that would make forwarded reads wrong.
  void finish();
  /// Takes the boxes out of the adopted containers again, and hands them over.
  void unboxAdopted(std::vector<Object> &boxes);
  /// Whether another thread has changed an adopted container.
  bool wasDisturbed() const;
  /// Says that the writes announced by `markChanged` are over, so further changes are foreign.
  void settleWrites();

  const std::deque<Tracked> &tracked() const { return objects; }
  llvm::ArrayRef<Tracked *> changed() const { return changedObjects; }
  std::vector<ContextWrite> contextWrites;
  llvm::DenseSet<PyObject *> iteratedSets;
  /// Results of `id` that would differ on replay. They can be compared, but must not escape.
  llvm::DenseMap<PyObject *, Object> localIds;
  /// NumPy's bool scalars are singletons, so one that a step returned cannot also be read.
  llvm::SmallVector<PyObject *, 2> sharedResults;

private:
  Object admit(Guard guard, PyObject *value, uint64_t place, bool mayVary = true);
  Object admitObject(Guard guard, PyObject *value, uint64_t place, bool mayVary);
  void admitTuple(Tracked &tuple, bool mayVary);
  Object readFrom(Tracked &holder, Guard::Read read, PyObject *key, PyObject *value,
                  bool mayVary = true);
  Object readElement(Tracked &sequence, const graph::Dim &position, PyObject *value, bool mayVary);
  Object remembered(Tracked &holder, PyObject *key, llvm::function_ref<Object()> read);
  void logWrite(Tracked &holder, PyObject *key, PyObject *value);
  void willChange(Tracked &holder);
  bool varies(PyObject *value, uint64_t place);
  Tracked &track(PyObject *object, Operand operand, uint64_t place);
  Tracked &fieldsOf(Tracked &object);
  void fixKey(PyObject *key);
  bool adoptList(Tracked &list);
  bool adoptKeys(Tracked &container);
  bool settleByIdentity(PyObject *value, Use use);
  bool mayAlias(const Tracked &changed, const Tracked &other) const;

  Trace &trace;
  Scalars &scalars;
  std::deque<Tracked> objects;
  llvm::DenseMap<PyObject *, Tracked *> index;
  std::vector<Tracked *> changedObjects;
  llvm::DenseMap<std::pair<PyTypeObject *, PyObject *>, Object> classAttributes;
  llvm::DenseSet<PyTypeObject *> guardedBases;
  bool disturbed = false, unsettled = false;
};

} // namespace sot
