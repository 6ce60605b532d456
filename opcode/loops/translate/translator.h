// Interprets a loop's instructions on types, and writes the code for each path.
//
// Where paths merge, there is one version of what follows for each combination of the live types.
// Versions that differ only in what `join` can hide are made one, by translating again.
#pragma once

#include "opcode/cpython/operators.h"
#include "opcode/loops/boxing.h"
#include "opcode/loops/control_flow.h"
#include "opcode/loops/translate/independence.h"
#include "opcode/loops/translate/translate.h"
#include "opcode/loops/translate/writer.h"
#include "opcode/tensors/framework.h"
#include "opcode/tensors/numpy/api.h"

#include <deque>

namespace sot::loops {

using Ids = llvm::SmallVector<Id, 5>;

using Types = std::vector<const Type *>;
struct Expression;
struct TensorRules;
struct UfuncLoop;

struct Value {
  /// Null for a dead one, which only its cell has.
  const Type *type = nullptr;
  Ids fields;
  /// The site that made the array, while this is all that refers to it. Otherwise -1.
  int temporaryOf = -1;
  /// Of an array on the stack that has not been computed yet. It has only its sizes.
  std::shared_ptr<const Expression> expression;

  bool is(Kind kind) const { return type && type->is(kind); }
  /// A Tensor without axes.
  bool isElement() const { return is(Kind::Tensor) && type->rank == 0; }
  Value part(size_t index) const;
  /// Of a Tuple. Any other has none.
  llvm::SmallVector<Value, 3> items() const;
  void setPart(size_t index, const Value &value);
  Id size(int axis) const { return fields[ArraySizes + axis]; }
  Id stride(int axis) const { return fields[ArraySizes + type->rank + axis]; }
};
using Values = llvm::SmallVector<Value, 3>;

/// Ends a path, which then leaves the instruction to the driver.
struct Decline {
  std::string reason;
  bool lacksProfile = false;
};

/// The frames at one place, with the slots numbered as their cells are.
struct Frames {
  struct Level {
    int function = rootFrame;
    PyCodeObject *code = nullptr;
    const ControlFlow *flow = nullptr;
    int firstSlot = 0, index = 0;
    int peeledHead = -1; ///< Of the loop in whose separate first iteration the path is.
    struct Unrolled {
      int head, left;
    };
    llvm::SmallVector<Unrolled, 2> unrolled; ///< The innermost is last.
  };
  llvm::SmallVector<Level, 2> levels;
  std::vector<Value> slots;
  /// What the cells hold, as far as that is known. They are brought up to date at merges and sites.
  std::vector<Value> cells;
};

struct Path : Frames {
  /// A failed check goes back to where the latest effect left the frames.
  struct Snapshot {
    Frames frames;
    std::optional<Label> label;
  };
  std::shared_ptr<Snapshot> snapshot;
  /// Floats that must be finite. A sum or a product passes that on, so few are ever tested.
  Ids unchecked;
  /// Ints that must not have wrapped around, with the conditions. A valid index has not.
  llvm::SmallVector<std::pair<Id, Id>, 2> unproven;
  /// For some ints, the bits that their magnitudes fit in.
  llvm::SmallDenseMap<Id, int> magnitudes;
  int64_t fuelDue = 0;     ///< For the instructions since the latest head.
  bool hasLooped = false;  ///< It has come by a back edge.
  bool hasArrived = false; ///< The present instruction has had its chance to merge.
  bool wantsMerge = false; ///< It has forked by a type, which may soon be dead.
  bool endsStatement = false;
  bool isLeaving = false;
  /// Until the next flush, these cells and the arrays made since have all that is referred to.
  int flushedCells = 0, unrootedArrays = 0;

  void noteFlush() { flushedCells = static_cast<int>(slots.size()), unrootedArrays = 0; }
};

/// A call of a callable that machine code knows.
struct Call {
  PyObject *callable = nullptr;
  Values arguments; ///< With `self`.
  PyObject *names = nullptr;
  int inputs = 0; ///< How many slots it takes off the stack.

  bool has(size_t low, size_t high) const {
    return !names && arguments.size() >= low && arguments.size() <= high;
  }
};

/// Each `translate…` that returns a bool has written nothing that matters if that is false.
class Translator {
public:
  Translator(Frame frame, int head, const TypeProfile &profile, int exitPeriod);
  Translated run();

private:
  // paths.cpp: passes, forks and exits

  void translateOnce();
  void follow();
  void plantExit();
  bool arrive();
  /// Where the condition holds, `prepare` makes another path of this one.
  void fork(Id condition, llvm::function_ref<void()> prepare);
  void note(const Decline &decline);
  int64_t fuelOfInstruction();
  void jumpTo(int target);
  void leave();
  int addExit(const Frames &frames, bool isOrderly);
  void writeExit(Frames frames, bool isOrderly);
  Label sideExit();
  void require(Id condition) {
    out.require(condition, [&] { return sideExit(); });
  }
  Id exact(graph::Op op, Id first, Id second) {
    return out.exact(op, first, second, [&] { return sideExit(); });
  }
  void mustBeFinite(Id value, llvm::ArrayRef<Id> passedOn = {});
  /// To be called before an effect, once all its own checks have been written.
  void beginEffect();
  void writeDueChecks();
  void growCells(Frames &frames);
  void flush(Frames &frames);

  // merges.cpp

  struct Version {
    Types types;
    /// For each slot, a bit for each field that comes only in a register.
    std::vector<uint32_t> staleFields;
    /// Back edges go to the second, so that LLVM finds no poll in the loop that they close.
    std::optional<Label> label;
    Label repeat = 0;
    /// The slots from here on have not been written to their cells.
    size_t firstUnwritten = 0;
    int64_t fuelDue = INT64_MAX; ///< The least of any way here.
  };
  llvm::BitVector liveSlots() const;
  Version &findVersion();
  size_t firstUnwritten(const Types &types);
  Id variableFor(size_t slot, size_t field, DType dtype);
  void merge();
  void spendFuel(Label next);
  static Value withStaleFields(Value value, uint32_t stale);
  void startVersion(const Version &version);

  // unrolling.cpp

  struct ShortLoop {
    llvm::BitVector body;
    /// The instructions of an iteration, with its loops unrolled; the greatest if it is not short.
    int64_t size = INT64_MAX;
    bool branches = false;
    int iterations = 0;        ///< If it is unrolled.
    PyObject *items = nullptr; ///< The constant tuple that it goes through, if any.
  };
  /// In the present frame.
  const ShortLoop &shortLoopAt(int loopHead);
  bool peels(int loopHead);
  /// For the iterator that the present instruction makes.
  void beginUnrolling(const Value &iterator);
  bool isUnrolledHead();
  /// For a path that has come to a place where others may merge with it.
  bool runsStraightOn();
  void forgetLoopsLeft();
  void advanceUnrolled();

  // values.cpp: cells, constants and inputs

  int tagOf(const Type *type);
  Id offsetOf(int cell, int byte);
  void writeCell(int cell, const Value &value, const Value &before, uint32_t skipped = 0);
  /// One that belongs to no slot, through which the runtime hands over a value.
  int scratchCell() { return -1 - findInput({.source = Input::Constant, .index = 1}); }
  Value readCell(int cell, const Type *type);
  Value coerce(const Value &value, const Type *type);
  Value compose(Kind kind, const Ids &own, llvm::ArrayRef<Value> parts, int step = 0);
  Value pythonInteger(Id value) { return {numberType(NPY_INT64, Flavor::Python), {value}}; }
  Value pythonBool(Id value) { return {numberType(NPY_BOOL, Flavor::Python), {value}}; }
  Value constant(PyObject *object);
  Id isNumPys(const Value &number);
  /// The address of an Object or a Known.
  Id addressOf(const Value &value);
  Id addressOf(const void *pointer);
  template <typename Function> Id callHelper(DType result, Function *helper, const Ids &arguments) {
    independence.refute();
    return callOnAnyThread(result, helper, arguments);
  }
  /// For a helper that needs no GIL, and touches only its arguments.
  template <typename Function>
  Id callOnAnyThread(DType result, Function *helper, const Ids &arguments) {
    return out.invoke(result, addressOf(reinterpret_cast<const void *>(helper)), arguments);
  }
  int findInput(Input wanted);
  Value inputValue(int position);
  Value readOf(Input input) { return inputValue(findInput(std::move(input))); }
  /// For a Known: its likeness. Otherwise null.
  PyObject *knownAs(const Value &value) const;
  Value unboxInline(Id object, const Type *type, Id &matches);
  void pushUnboxed(int count, Id object);

  // variables.cpp

  void enterLoop();
  /// Whether it is a `for` whose item goes to a variable that nothing else in it binds.
  bool keepsItem() const;
  void finishInputs();
  int findVariable(const Instruction &access);
  void markStored(int input);
  Value readLocal(int slot);
  Value &localAt(int slot) { return path.slots[level().firstSlot + slot]; }
  void loadVariable();
  void storeVariable();
  void loadAttribute();
  std::optional<Value> attributeOf(const Value &owner, PyObject *name);
  /// Readies a value for having a second reference.
  Value shared(Value value) const;

  // instructions.cpp

  Frames::Level &level() { return path.levels.back(); }
  const Instruction &instruction() { return level().flow->code.instructions[level().index]; }
  Observed observed() { return profile[instruction()]; }
  /// Slots that the loop began with and never changes are read on demand.
  Value peek(int depth);
  /// As that, but leaves an expression as it is.
  Value peekLazily(int depth);
  void drop(int count);
  void push(Value value) { path.slots.push_back(std::move(value)); }
  void advance();
  /// How most instructions end.
  void finish(int count, Value result);
  void finishCallable(int count, Value callable);
  void execute();
  Id truthOfValue(const Value &value);
  Id identity(const Value &left, const Value &right);
  void branch(Id condition, int droppedIfTaken);
  void unpack();

  // numbers.cpp

  /// What the callable gives for such operands, if that is a Number, an Array or a Tensor. It may
  /// instead split the path by an operand's flavour, and then throws `Again`.
  const Type *resultOf(PyObject *callable, llvm::ArrayRef<Value> operands);
  struct Again {};
  [[noreturn]] void splitFlavor(llvm::ArrayRef<Value> operands);
  /// An object that is known to be a float counts as one.
  Value asNumber(const Value &value);
  /// Leaves where NumPy or Python would raise, warn or wrap around.
  Ids convert(const Value &value, int number);
  Id convertReal(Id value, DType to);
  Id asIndex(const Value &value) { return convert(value, NPY_INT64)[0]; }
  void requireExactAsDouble(Id value);
  Value numberOf(const Type *type, Ids fields, llvm::ArrayRef<Value> operands);

  // arithmetic.cpp

  std::optional<Value> translateOperator(Operator written, llvm::ArrayRef<Value> given);
  std::optional<Ids> unaryNumber(Operator op, const Type &type, const Value &operand);
  std::optional<Ids> compareNumbers(Operator op, llvm::ArrayRef<Value> operands);
  std::optional<Ids> powerOf(const Type &type, llvm::ArrayRef<Value> operands);
  std::optional<Id> integerArithmetic(Operator written, const Type &type, Id left, Id right);
  Id square(Id x, llvm::function_ref<Id()> callPow);
  int magnitudeOf(Id value) const;
  Id exactSum(graph::Op op, Id left, Id right);
  std::optional<Id> floatArithmetic(Operator written, const Type &type, Id left, Id right);
  std::optional<Ids> complexArithmetic(Operator op, const Type &type,
                                       llvm::ArrayRef<Value> operands);
  std::optional<Ids> complexProduct(Operator op, const Type &type, const Ids &left,
                                    const Ids &right);
  void checkAsNumPy(const Type &type, Id result, llvm::ArrayRef<Id> operands,
                    llvm::ArrayRef<Id> passedOn);

  // subscripts.cpp

  struct Element {
    Id data, offset;
  };
  /// One of the two is set, unless the key is not of ints, slices, None and `...`.
  struct Subscript {
    std::optional<Element> element;
    std::optional<Value> view;
  };
  Subscript subscript(const Value &array, const Value &key);
  Id checkedIndex(const Value &index, Id size);
  struct Cut {
    Id start, count, step;
  };
  Cut cut(const Value &slice, Id size);
  Id newSerial();
  Value viewOf(const Value &array, Id offset, const Ids &sizes, const Ids &strides);
  Value loadElement(int number, Element element);
  Value rowOf(const Value &array, Id index);
  /// These three take a list or a tuple. A string has its length in the same place.
  static bool isSequence(const Value &value);
  Id lengthOfSequence(const Value &sequence);
  Id itemOfSequence(const Value &sequence, Id index);
  /// A string, unless a character that has an object of its own has been seen here.
  bool isPlainText(const Value &value);
  Value characterOf(const Value &text, Id index);
  std::optional<Value> asSequence(const Value &value);
  std::optional<Value> itemOfTuple(const Value &tuple, const Value &index);
  void getItem();
  void setItem();

  // iteration.cpp

  std::optional<Value> iteratorOf(const Value &iterable, int step = 1);
  /// Of an array, a list or a tuple.
  Id lengthOfSource(const Value &source);
  void endIteration();
  Id hasNext(const Value &iterator);
  Value takeNext(Value &iterator, const Type *expected);
  void forIter();
  bool translateRange(const Call &call);
  bool translateIterator(const Call &call);

  // calls.cpp

  void call();
  void inlineCall(int function, const Call &call);
  void returnFromCall();
  /// For `np.errstate` alone.
  void enterContext();

  // builtins.cpp

  bool translateBuiltin(const Call &call);
  /// Whether the list that is being built goes straight to a callable that takes a tuple alike.
  bool onlyFeedsCall();
  bool translateLength(const Call &call);
  bool translateExtremum(const Call &call, Operator replaces);
  bool translateRounding(const Call &call);
  std::optional<Ids> scalarFunction(const Call &call, const Type &type);
  /// Whether a site may call it.
  static bool isLibraryCallable(PyObject *callable, bool &mayDrop);

  // sites.cpp

  /// Without a shortcut, and with the results that have been observed.
  void generalSite(int count, Site site = {});
  /// `operands` go into cells, unless they are on the stack.
  void addSite(Site site, int count, llvm::ArrayRef<const Type *> results,
               llvm::ArrayRef<Value> operands = {});
  void addShortcut(Site site, Shortcut shortcut, int count, const Type *result,
                   llvm::ArrayRef<Value> operands);

  // expressions.cpp

  /// The numbers among the operands have the loop's dtypes.
  std::optional<Value> fuse(llvm::StringRef ufunc, const UfuncLoop &loop, const Values &operands);
  std::optional<Id> evaluateInto(const Value &target, const Expression &expression, bool isShort,
                                 bool checks);
  /// Gives memory to an array that has only its sizes.
  void allocate(Value &value);
  void materialize(Value &value);
  bool translateVector(const Call &call);
  /// For copies of values on the stack, which are computed there.
  void materializeAll(Values &values);
  /// For work on that many elements.
  void burnFuel(Id count);
  void assignExpression(const Value &target, Value value);

  // shortcuts.cpp

  bool translateArrayOperator(Operator written, llvm::ArrayRef<Value> given, int count);
  bool translateUfunc(PyObject *ufunc, Values operands, int count, const Type *result,
                      bool updates);
  bool translateProduct(Shortcut shortcut, llvm::ArrayRef<Value> operands, int count,
                        const Type *result);
  /// The type of an array that a site makes in C's order, or leaves to NumPy.
  const Type *madeArray(int number, int rank);
  bool translateArrayCall(const Call &call);
  bool translateClip(const Call &call);
  bool translateStatistic(const Call &call, llvm::StringRef name);
  bool translateReduction(const Call &call, llvm::StringRef name);
  bool translateConstructor(const Call &call, llvm::StringRef name);
  bool translateDraw(const Call &call);

  // tensors.cpp

  void guardTensors();
  Value rowOfTensor(const Value &tensor, Id index);
  Value subscriptOfTensor(Value tensor, const Value &key);
  bool executeOnTensors();
  void loadTensorAttribute(const Value &tensor);
  std::optional<Value> queryTensor(const Call &call, PyObject *callee);
  bool translateTensorCall(const Call &call, PyObject *callee);
  void reloadTensors();

  // tensor_arithmetic.cpp

  void noteTensorCall();
  Id contentsOf(const Value &element);
  /// As a Python number, by default of its own kind.
  Value itemOf(const Value &element, std::optional<int> number = {});
  Id truthOfElement(const Value &element);
  Value convertForTensor(const TensorRules &rules, const Value &operand, int number);
  const TensorRules &rulesFor(llvm::ArrayRef<Value> operands);
  Value tensorOperator(Operator op, llvm::ArrayRef<Value> given);
  std::optional<Value> computeOnElements(const TensorRules &rules, Operator op, int number,
                                         llvm::ArrayRef<Value> operands);
  void storeElement(const Value &element, Id value);
  void assignElement(const Value &element, const Value &given);
  bool updateElement(Operator written);

  Frame frame;
  const int head;
  const TypeProfile &profile;
  const ControlFlow rootFlow;
  const unsigned entryTraps;
  const int exitPeriod;

  // What one pass hands to the next.
  std::vector<Input> inputs;
  std::vector<Object> samples; ///< The inputs' present objects.
  std::vector<int> storedVariables;
  llvm::DenseSet<int> sharedVariables; ///< Module-level ones that a callee reads.
  llvm::DenseSet<PyObject *> storedAttributes;
  llvm::DenseMap<PyCodeObject *, std::unique_ptr<ControlFlow>> calleeFlows;
  std::map<std::vector<int>, std::vector<Version>> versions;
  std::map<std::tuple<PyObject *, unsigned, llvm::SmallVector<const Type *, 3>>, const Type *>
      sampledTypes;
  std::map<const Instruction *, ShortLoop> shortLoops;
  bool setsTraps = false;
  bool hasLearnt = false, versionsAreStale = false;

  // Of one pass.
  std::unique_ptr<Code> code;
  std::vector<Declined> declined;
  Writer out;
  Path path;
  Independence independence;
  struct Pending {
    Label label;
    Path path;
    Writer::Numbering numbering;
    std::optional<Version> version; ///< A fork has none.
  };
  std::deque<Pending> pending;
  llvm::DenseMap<int, Value> inputValues;
  llvm::DenseSet<int> usedInputs;
  std::map<std::tuple<size_t, size_t, DType>, Id> variables;
  Id cellsParameter = 0, runParameter = 0, addressesParameter = 0;
  Id fuel = 0, serial = 0, exitNumber = 0;
  Label end = 0;
  unsigned traps = 0; ///< Those that its checks are for.
  bool closesLoop = false;
  int elementPasses = 0;
};

} // namespace sot::loops
