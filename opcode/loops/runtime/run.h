// One run of a native loop: its cells, and the objects that they refer to.
//
// Machine code counts no references. The run holds every object that comes its way, and now and
// then lets go of those that no cell refers to.
#pragma once

#include "opcode/loops/boxing.h"
#include "opcode/loops/code.h"
#include "opcode/loops/runtime/sharing.h"
#include "opcode/loops/type_profile.h"
#include "opcode/tensors/framework.h"

#include <llvm/ADT/SmallPtrSet.h>

#include <array>

namespace sot::loops {

struct Outcome {
  bool isOrderly = false;
  /// What it has saved against CPython, in instructions.
  int64_t gain = 0;
  /// The fuel that it has spent, and the elements of the arrays that its sites have made.
  int64_t fuel = 0, elements = 0;
  int64_t sharedIterations = 0; ///< Those that threads have shared.
};

class Run : NonCopyable {
public:
  Run(const Code &code, TypeProfile &profile);

  /// Reads the inputs. False if they are not what the code is for.
  bool enter(Frame running);
  /// Runs the machine code, and describes the frames as it has left them.
  Outcome execute(DeoptState &deopt, ThreadChoice threads);
  /// Lets go of all objects. The run can then be entered again.
  void reset();

  // For sites.

  /// What `performSite` and `poll` return to end the run.
  static int64_t leaveBy(int exit) { return ~int64_t{exit}; }
  Cell &cell(int index) { return cells[code.inputs.size() + index]; }
  Object box(int index) { return boxer.box(*code.types[cell(index).tag], cell(index).words); }
  /// Keeps an object alive for as long as a cell refers to it.
  void hold(Object object, int site = -1);
  /// Call this while the cells before `endCell` refer to all that is in use, but for the latest
  /// `unrooted` objects that have been held.
  void collectIfDue(int endCell, int unrooted = 0) {
    constexpr size_t manyObjects = 32, manyBytes = 1 << 16;
    if (held.size() + boxer.views.size() >= survivors + manyObjects || heldBytes >= manyBytes)
      collect(endCell, unrooted);
  }
  /// Makes a call in which any code may run: other threads, signal handlers, a warning's hook. They
  /// find the variables up to date. If they change what machine code relies on, it must leave.
  /// That a generator has run cannot be seen afterwards, so the caller says if one may.
  void expose(int exit, llvm::function_ref<void()> call, bool mayResume = false);
  /// Makes the objects of the Tensors among a site's operands, which lets other threads run. The
  /// cells then refer to the object of each such result, since others may come to change it.
  void makeTensors(const Site &site);
  void spend(int64_t fuel) {
    // Fuel counts instructions that CPython has specialised, which are this much cheaper.
    constexpr int64_t fuelPerInstruction = 3;
    outcome.fuel += fuel;
    outcome.gain += fuel / fuelPerInstruction;
  }
  /// The collector gets its chance after about as many as it waits for.
  void noteContainer() {
    constexpr int64_t perCollection = 1024;
    effort += fullFuel / perCollection;
    hasNewContainers = true;
  }
  /// Lets others have their turn. Zero if the loop may go on.
  int64_t poll(int exit);
  /// Ends the run with the pending exception, which arose at that exit.
  int64_t raiseAt(int exit);

  /// Memory for a site's result, in C's order. `setResult` puts it into its cell.
  char *makeResult(const Site &site, const int64_t *sizes) {
    return makeIn(pendingResult, site, sizes);
  }
  char *makeIn(Cell &cell, const Site &site, const int64_t *sizes);
  void setResult(const Site &site);
  /// One of a few buffers, which are valid until the site is done.
  char *buffer(int which, size_t bytes);

  const Code &code;
  TypeProfile &profile;
  Outcome outcome;
  /// What sites have done since the last poll, in the units of fuel.
  int64_t effort = 0;
  unsigned traps = 0;
  int setbacks = 0;       ///< How often iterations that threads had done were undone.
  bool mustLeave = false; ///< Once the present site is done.
  /// The generator of the latest draw, and its `bitgen_t`.
  struct {
    Object owner;
    void *bits = nullptr;
  } generator;
  /// Those whose versions have advanced since the latest collection.
  llvm::SmallPtrSet<PyObject *, 4> writtenTensors;

private:
  struct Held {
    Object object;
    int site; ///< The one that made it, or -1.
  };
  struct SiteMemory {
    Object scratch;
    llvm::SmallVector<Object, 4> spares;
  };

  Cell &cellOfInput(size_t input) { return cell(-1 - static_cast<int>(input)); }
  bool isUnchanged(size_t input);
  bool dropsNothingNoticed();
  bool inputsStillHold();
  void writeBack();
  void collect(int endCell, int unrooted = 0);
  Object takeSpare(const Site &site, const int64_t *sizes);
  void describe(const ExitPoint &exit, DeoptState &deopt);

  std::vector<Cell> cells;
  Frame frame{nullptr};
  Boxer boxer;
  std::vector<Held> held;
  size_t survivors = 0, heldBytes = 0;
  std::vector<SiteMemory> memory;
  /// Imported beforehand, or a signal's handler could be given the importer's frames.
  PyObject *passTime;
  Cell pendingResult;
  std::array<std::vector<char>, 3> buffers;
  llvm::SmallDenseMap<int, Object> shadows;
  Object exception;
  bool hasNewContainers = false;
  unsigned polls = 0;
};

/// In this scope, making a container starts no collection, which could run any finaliser.
class CollectorPaused : NonCopyable {
public:
  ~CollectorPaused() {
    if (wasOn) PyGC_Enable();
  }

private:
  int wasOn = PyGC_Disable();
};

/// NumPy's floating-point errors that are not ignored at present. Nothing if native loops cannot
/// run under its settings.
std::optional<unsigned> presentTraps();
/// Null unless it has been imported.
const Framework *numPy();

} // namespace sot::loops
