// What a recording has read from, and written to, the objects that existed before it.
//
// Those *live-in* objects are tracked from the moment that they are read, and kept alive, so their
// addresses identify them. Any other object that the simulator meets is a constant, a tensor that
// the program made, or a *virtual* object: one made since the segment began. Virtual objects need
// no guards and no log, since an exit can describe them as it finds them.
//
// That holds only while no live-in object reaches the simulator unannounced. So before C code may
// look into a live-in container, `guardItems` reads all its items. It is then *wholly guarded*.
//
// Each exit *commits* the writes since the one before it, which *publishes* the virtual objects
// that they store. Other threads can reach those, so the segment must not use them any more.
#pragma once

#include "opcode/record/scalars.h"

#include <deque>
#include <functional>

namespace sot {

struct Tracked {
  Object object; ///< Null for a tensor that the program has let go of.
  Operand operand;
  uint64_t place = 0;        ///< Identifies the path to the object across recordings.
  Object boxedCopy;          ///< For a tuple with changing items: the copy with symbolic ones.
  Object attributes;         ///< Its instance dict, once read.
  Tracked *fields = nullptr; ///< A second record of the object, for what its descriptors hold.
  bool isFields = false;
  bool entered = false; ///< A function whose code and globals are guarded.
  bool isScope = false; ///< A namespace of the first frame, which may be another dict each time.
  bool itemsGuarded = false;
  bool distinct = false; ///< Its identity has been told apart from others'.
  bool addressGuarded = false, iterated = false, isMeasuredAtStart = false, isReadWhole = false;
  bool changed = false, isUncommitted = false;
  bool rewritten = false; ///< C code has changed it since the latest exit, which is `original`.
  Object original;        ///< For a wholly guarded list or dict: a copy.
  Object members;         ///< For a wholly guarded set: a tuple.
  Object length;          ///< Before any write.
  /// Dicts by key; the keys of a cell and of slots are None and the descriptors.
  /// @{
  Object known;   ///< What was found or stored, with `Heap::absent` for nothing.
  Object written; ///< All the stores.
  Object pending; ///< Those since the latest exit.
  Object added;   ///< Those that made a new key.
  Object places;  ///< See `Store::place`.
  /// @}
  std::vector<Object> appended;
  size_t committedAppends = 0;
  Py_ssize_t committedGrowth = 0, lengthBeforeGrowth = 0;
  /// The latest and the first exit that commit a write to it, and the first one's position.
  int committedBy = restart, firstCommit = restart;
  int64_t firstCommitAt = 0;
  /// The addresses that a wholly guarded list or dict holds, unless a write is under way.
  std::optional<std::vector<PyObject *>> latest;
  /// Those of them that are live-in objects, and have been there since the segment began.
  std::vector<PyObject *> initial;

  /// The items that were added to it while its items were not all guarded.
  Py_ssize_t growth() const {
    return std::ssize(appended) + (added ? PyDict_GET_SIZE(added.get()) : 0);
  }
  /// A plain copy of a list or dict as it is without the writes that no exit has committed. A value
  /// that one of those has overwritten is unknown.
  Object committedContents() const;
};

/// A ContextVar that was set and not yet reset.
struct ContextWrite {
  Object variable, value, token;
};

/// How deeply C code is about to look at a value.
enum class Look : uint8_t { Compare, Key, Text };

class Heap {
public:
  /// `nameOfMadeTensor` gives the register of a step's result, or `Kept` for another tensor.
  Heap(Trace &trace, Scalars &scalars, std::function<Operand(PyObject *)> nameOfMadeTensor)
      : trace(trace), scalars(scalars), nameOfMadeTensor(std::move(nameOfMadeTensor)) {}

  /// Set while someone wants to see all of a new segment's inputs.
  static inline bool keepsReplaced = false;

  /// Stands for a missing value in `Tracked::known` and `written`.
  static PyObject *absent();

  Tracked *find(PyObject *object) const;
  /// As `find`, and also for unique objects, which are tracked on demand.
  Tracked *liveIn(PyObject *object);
  /// Whether every replay would have an equal, immutable value here.
  bool isConstant(PyObject *object) const;
  /// Guards a live-in object by identity, or announces one that a constant refers to.
  void guardIdentity(PyObject *object);
  /// Guards what `id` gives for an object, and what `hash` gives for a deeply guarded key or a set
  /// of them.
  /// @{
  void guardAddress(PyObject *object);
  void guardHash(PyObject *key);
  /// @}
  /// Guards what a comparison of its `id` with those asked for earlier gives, for an equal value.
  void noteIdOfValue(PyObject *value);
  /// Guards which object a NaN is, since it equals only itself, and only in a container.
  void guardIdentityIfNaN(PyObject *value);
  /// The register that holds the very object behind a value that is guarded by equality, if any.
  std::optional<Operand> sourceOfConstant(PyObject *value);

  /// Each read gives the object to go on with, which may be symbolic; null if nothing is there.
  /// @{
  Object readSlot(int slot, PyObject *value);
  Object classAttribute(PyTypeObject *type, PyObject *name);
  Object ownAttribute(PyObject *object, PyObject *name);
  Object attributes(PyObject *object);
  Object item(PyObject *dict, PyObject *key);
  Object cell(PyObject *cell);
  /// Through a C descriptor. A null result leaves no exception.
  Object descriptor(PyObject *descriptor, PyObject *object, bool mayVary = true);
  /// Through the C descriptor that `type` has under this name.
  Object field(PyTypeObject *type, PyObject *name, PyObject *object, bool mayVary = true) {
    return descriptor(_PyType_Lookup(type, name), object, mayVary);
  }
  /// The dict behind a mapping proxy.
  Object referent(PyObject *proxy, PyObject *dict);
  /// What a pure call gave, which a guard will call again.
  Object callResult(Guard call, PyObject *value, bool mayVary);
  Object length(PyObject *container);
  /// Of a list or tuple, at an int index within its bounds.
  Object element(PyObject *sequence, PyObject *position);
  /// @}

  /// As `guardIdentity`, for a dict that other guards have already tied to a constant.
  void guardDictIdentity(PyObject *dict);
  /// Announces a dict in which a running frame looks names up.
  void guardScope(PyObject *dict);
  /// Reads what a segment's first frame runs with: its function or, at module level, its dicts.
  void enterFrame(Frame frame);
  /// Guards the code and globals of a function that is about to run.
  void enterFunction(PyObject *function);
  bool isSubclass(PyTypeObject *type, PyTypeObject *base);
  /// Python's `is`.
  bool identical(PyObject *first, PyObject *second);

  /// Each write is performed on the real object, and logged if that is live-in.
  /// @{
  void setItem(PyObject *dict, PyObject *key, PyObject *value);
  void setCell(PyObject *cell, PyObject *value);
  void setMember(PyObject *descriptor, PyObject *object, PyObject *value);
  void append(PyObject *list, PyObject *value);
  /// @}

  /// Lets C code move the container's items about. False if it is too big, or has odd keys.
  bool guardItems(PyObject *container);
  /// Notes that C code is about to change a wholly guarded container. False for a live-in set,
  /// whose order depends on all that was ever done to it.
  bool markChanged(PyObject *container);
  /// Lets C code compare, hash or print a value, by guarding all of it. False if that could run
  /// Python code, or would not be the same on every replay.
  bool guardDeep(PyObject *value, Look look, int depth = 0);

  /// Specialises the symbolic scalars in a value and in the tuples, lists and slices inside it.
  void specializeInside(PyObject *value);

  /// Guards against the aliasing that would make forwarded reads wrong, and against finalisers.
  void finish();
  /// Takes the symbolic scalars out of the live-in objects again, and hands them over.
  void concretize(std::vector<Object> &symbolics);
  /// Says that the writes announced by `markChanged` are over, so further changes are foreign.
  void finishWrites();

  llvm::ArrayRef<Tracked *> uncommitted() const { return uncommittedObjects; }
  uint32_t placeOf(Tracked &holder, PyObject *key);
  /// Says that an exit has stored a virtual object, which it made in the given register.
  void publish(PyObject *object, const Operand &operand);
  const Operand *findPublished(PyObject *object) const;
  /// Says that the exit with this number performs the writes so far.
  void commit(int exit);

  /// Says that another thread, a signal handler or a cached function has run.
  void noteForeignCode();
  /// Whether such code has changed a wholly guarded container.
  bool wasDisturbed() const;
  /// Says that C code holds an iterator over a container, and that it has advanced some iterator.
  /// @{
  void noteIteration(PyObject *container);
  void noteAdvance();
  /// @}

  /// Whether an iterator that an exit has described goes over a published container.
  bool iteratesPublished = false;

  /// Says that a slot of the first frame no longer holds what it began with.
  void loseSlot(int slot, PyObject *value, bool isFragile);
  /// Objects that have lost a reference, and whose death may be noticed.
  std::vector<Object> fragile;

  const std::deque<Tracked> &tracked() const { return objects; }
  /// The calls that `lru_cache` has served, each as its wrapper, keyword names and arguments.
  std::vector<std::vector<Object>> cacheHits;
  std::vector<ContextWrite> contextWrites;
  /// The error states that the segment has made, each with the settings that make it again.
  std::vector<std::pair<Object, Object>> errorStates;
  /// Null unless it is one of those.
  PyObject *settingsOf(PyObject *errorState) const;
  /// Of the state that the segment has put in force, if it has.
  PyObject *errorSettings(const Framework &framework) const;
  llvm::DenseSet<PyObject *> iteratedSets;
  /// Results of `id` that would differ on replay. They can be compared, but must not escape.
  llvm::DenseMap<PyObject *, Object> virtualIds;
  /// NumPy's bool scalars are singletons, so one that a step returned cannot also be read.
  llvm::SmallVector<PyObject *, 2> sharedResults;

private:
  Object admit(Guard guard, PyObject *value, uint64_t place, bool mayVary = true);
  Object admitObject(Guard guard, PyObject *value, uint64_t place, bool mayVary);
  void admitTuple(Tracked &tuple, bool mayVary);
  Operand keyOperand(PyObject *key);
  Guard guardOn(const Tracked &holder, Guard::Read read, PyObject *key);
  Object readFrom(Tracked &holder, Guard::Read read, PyObject *key, PyObject *value,
                  bool mayVary = true);
  Object readElement(Tracked &sequence, const graph::Dim &position, PyObject *value, bool mayVary);
  Object remembered(Tracked &holder, PyObject *key, llvm::function_ref<Object()> read);
  /// Gives the current value, and abandons the recording, if that is not the known one.
  Object checked(Object known, PyObject *current);
  /// These read for the recorder's sake, which is no read of the program's.
  /// @{
  Object knownItem(Tracked &dict, PyObject *key);
  Object knownCell(Tracked &cell);
  Object knownField(Tracked &object, PyObject *descriptor, bool mayVary);
  /// @}
  Py_ssize_t lengthAtStart(const Tracked &container);
  bool varies(PyObject *value, uint64_t place);
  Tracked &track(PyObject *object, Operand operand, uint64_t place);
  Tracked &fieldsOf(Tracked &object);

  // heap_contents.cpp
  void guardKey(PyObject *key);
  void readKeys(Tracked &container, Objects keys);
  bool guardListItems(Tracked &list);
  bool guardKeys(Tracked &container);
  bool guardByIdentity(PyObject *value, Look look);

  // heap_identity.cpp
  Operands sourcesOf(PyObject *value);
  PyObject *originalOf(PyObject *value) const;
  void guardValueIdentity(PyObject *value);
  bool identicalValues(PyObject *first, PyObject *second);

  // heap_rereads.cpp
  /// `Kept` for a value that no operand stands for.
  Operand nameOf(PyObject *value);
  void noteRead(Tracked &holder, Guard::Read read, uint64_t which,
                llvm::function_ref<Reread()> describe);
  void noteKeyedRead(Tracked &holder, Guard::Read read, PyObject *key, PyObject *value);
  void noteLengthRead(Tracked &container, const graph::Dim &atStart);
  void noteContentsRead(Tracked &container);
  void closeRead(const Tracked &holder, Guard::Read read, uint64_t which, int exit);
  void closeReads(Tracked &changed, int exit);

  // heap_writes.cpp
  void lose(PyObject *value);
  void releaseReplaced();
  void loseRemoved(Tracked &container, Objects contents);
  void logWrite(Tracked &holder, PyObject *key, PyObject *old, PyObject *value);
  void willChange(Tracked &holder);
  static void willGrow(Tracked &container);
  bool mayAlias(const Tracked &changed, const Tracked &other) const;

  Trace &trace;
  Scalars &scalars;
  std::function<Operand(PyObject *)> nameOfMadeTensor;
  std::deque<Tracked> objects;
  llvm::DenseMap<PyObject *, Tracked *> index;
  std::vector<Tracked *> changedObjects, uncommittedObjects, iteratedContainers;
  llvm::DenseMap<std::pair<PyTypeObject *, PyObject *>, Object> classAttributes;
  llvm::DenseSet<PyTypeObject *> guardedBases;
  bool writesUnfinished = false;

  struct Published {
    Object object;
    Operand operand;
    bool isMutable = false;
  };
  llvm::DenseMap<PyObject *, Published> published;
  /// The guards that have let a value through by equality, or as a symbolic scalar.
  llvm::DenseMap<PyObject *, llvm::SmallVector<size_t, 1>> admissions;
  /// Positions in the trace's rereads, until a commit changes the place.
  llvm::DenseMap<std::pair<const Tracked *, uint64_t>, size_t> openReads;
  /// The latest exit that commits a store to a holder's key, by the key's hash.
  llvm::DenseMap<std::pair<const Tracked *, uint64_t>, int> storedBy;
  std::vector<Object> valuesWithId;
  Operands lost;
  std::vector<PyObject *> replaced; ///< Live-in tensors that have lost a reference, and still live.
  uint32_t places = 0;
  size_t firstWriteAt = 0, advancedAt = 0;
  int64_t committedAt = 0;
};

} // namespace sot
