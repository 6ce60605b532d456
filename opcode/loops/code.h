// A loop that has been translated for some types.
#pragma once

#include "graph/module/module.h"
#include "graph/runtime/launch_table.h"
#include "opcode/loops/boxing.h"
#include "opcode/loops/inputs.h"
#include "opcode/segment/exit.h"

namespace sot::loops {

class Run;
struct Site;

/// Where the driver goes on. All values are in the cells.
struct ExitPoint {
  struct Level {
    FrameState state; ///< Without slots.
    const Instruction *instruction = nullptr;
    int function = rootFrame; ///< An input.
    int firstCell = 0, endCell = 0;
  };
  llvm::SmallVector<Level, 1> levels;
  /// The loop has ended, or lets others have their turn. Otherwise a check has failed.
  bool isOrderly = false;
};

/// Does a site's work on the cells, without objects. If it cannot, it does nothing and is false.
using Shortcut = bool (*)(Run &run, const Site &site);

/// An instruction that machine code leaves to the runtime.
struct Site {
  struct Operand {
    int cell = 0;
    const Type *type = nullptr;
    int number = 0; ///< The type number in which the shortcut's loop takes it.
  };
  const Instruction *instruction = nullptr;
  /// The cells that it takes off the stack. The result goes into the first.
  int firstCell = 0, endCell = 0;
  int exitBefore = 0, exitAfter = 0;
  int exitAtEnd = 0; ///< For an iterator that has no more items.
  /// The tags that machine code is ready for. None if the stack gets no new value.
  llvm::SmallVector<int, 2> results;
  bool mayDrop = false; ///< Its result may be an object of the user's, with no other owner.

  // The rest is for the shortcut.
  Shortcut shortcut = nullptr;
  int gainOfShortcut = 40; ///< In instructions.
  llvm::SmallVector<Operand, 3> operands;
  const Type *result = nullptr;
  /// A ufunc's inner loop or another function of NumPy's, with its data and its name.
  void *loop = nullptr;
  void *data = nullptr;
  const char *name = nullptr;
  /// The next operation uses its result up, so each pass can have the same memory.
  bool isTemporary = false;
  int number = 0; ///< In `Code::sites`.
  /// For a site that only allocates: how many of the latest arrays no cell refers to yet.
  int unrootedArrays = 0;
};

struct AccessedArray {
  int input = 0;
  /// If it is written: the axis along which each iteration keeps to its counter. Otherwise -1.
  int ownAxis = -1;
};

/// The tags that every loop has.
constexpr int keptTag = 0, anyObjectTag = 1, noneTag = 2;

/// Back edges spend fuel, one unit for each instruction that CPython would have specialised, and
/// more for dearer ones. When it runs out, the loop polls.
constexpr int64_t fullFuel = 1 << 20;

struct Code {
  struct Ending {
    int exit = 0;
    int64_t fuel = 0; ///< What it has spent since it last polled.
  };
  /// The inputs' own cells lie before `cells`. `context` is for the functions at `functions`.
  Ending run(Cell *cells, void *context, const void *const *functions) const {
    int64_t record[3] = {};
    const int64_t parameters[] = {wordOf(cells), wordOf(context), wordOf(functions),
                                  wordOf(record)};
    machineCode->function(parameters, 0, 0, nullptr);
    return {static_cast<int>(~record[1]), fullFuel - record[2]};
  }

  int head = 0;
  std::vector<Input> inputs;
  std::vector<const Type *> types;
  std::vector<Site> sites;
  std::vector<ExitPoint> exits;
  std::vector<const void *> addresses;
  /// The first cells are the variables that are no locals. The frame's slots follow them.
  int variableCount = 0, cellCount = 0;
  std::vector<int> assignedSlots;
  Object names;           ///< A set of those of the inputs.
  unsigned traps = 0;     ///< NumPy's floating-point errors that are not ignored.
  bool setsTraps = false; ///< By `np.errstate`. It then reckons with any.
  int depth = 0;          ///< Of inlining.
  bool borrows = false;   ///< Cells may refer to items that only a list keeps alive.
  /// If its iterations are independent: the input of its iterator. Otherwise -1.
  int counterInput = -1;
  std::vector<AccessedArray> accessedArrays;
  /// The class of its Tensors, if it has any, and what `settingsOf` must give for that.
  PyTypeObject *tensorClass = nullptr;
  int tensorSettings = 0;

  graph::Function function;
  std::shared_ptr<const graph::MachineCode> machineCode;
  /// For reports: the operations on numbers and arrays, and those that call the library in full.
  int operations = 0, libraryCalls = 0;
};

/// Larger arrays go to NumPy, which lets other threads run meanwhile.
constexpr int64_t mostElements = 1 << 15;

} // namespace sot::loops
