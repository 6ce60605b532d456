// What the engine tells the reports. A *step* is one call of a translated function, with all that
// it calls. Unless `settings.reporting` is set, each hook costs one test of that flag.
#pragma once

#include "opcode/cpython/settings.h"
#include "opcode/report/timeline.h"

namespace sot {

struct Event;
struct Region;
class Tensors;

/// How much a step's records say about its subgraphs.
enum class Detail : uint8_t { NewSubgraphs, AllSubgraphs, Tensors };

/// After each step, `listener(begin, end, (totals, spans), records)` is called. None stops that.
void listenToSteps(PyObject *listener, Detail detail);

/// Makes `call`, which gives a new reference or null, a step; or part of the one that is running.
PyObject *reportStep(Translation &translation, PyObject *target,
                     llvm::function_ref<PyObject *()> call);

class Reporter {
public:
  Reporter();

  /// From now on, time goes to this activity.
  void begin(const Activity &activity, int64_t calls = 0);
  const Activity &current() const { return timeline.current(); }
  PathId pathOf(const Activation *activation) const { return sot::pathOf(activation, root); }

  void runsPython(const Activation *activation);
  void runsUntranslated(PyObject *target);
  /// The segments that follow start in a callee of `caller`, which may be null.
  void looksUp(const Activation *caller) { context = pathOf(caller); }
  void checksGuards() { begin({Part::Guards}); }

  /// One replay of a segment.
  class Run {
  public:
    Run(Reporter &reporter, const Entry &entry, const Segment &segment, const Registers &registers);
    void runsStep(size_t position) const;
    void runsRegion(const Region &region) const;
    void ends(const Registers &registers) const;

  private:
    Reporter &reporter;
    const Segment &segment;
    Listing listing;
    Object inputs;
  };
  /// `times` is what `graph::Arguments` describes.
  void ranKernels(const graph::Executable &code, llvm::ArrayRef<int64_t> times,
                  llvm::ArrayRef<int64_t> symbols);

  void recorded(const Entry &entry, const Segment &segment, const Tensors &tensors,
                const Activation &first);
  void met(const Event &event);

private:
  friend PyObject *reportStep(Translation &, PyObject *, llvm::function_ref<PyObject *()>);
  using Found = llvm::ArrayRef<std::pair<uint32_t, PyObject *>>;

  void add(const char *kind, Objects fields);
  Object identify(Found tensors, bool made);

  int64_t start;
  Timeline timeline;
  PathId root = 0, context = 0;
  Object records;
  llvm::SmallDenseSet<PyObject *, 2> functions;

  struct Identity {
    int64_t number = 0;
    Object held; ///< What a subgraph made is kept while others use it, so its address is its own.
  };
  llvm::DenseMap<PyObject *, Identity> identities;
  int64_t identified = 0;
};

Reporter *threadReporter();
/// Null unless this thread is in a reported step.
inline Reporter *reporter() {
  if (!settings.reporting) [[likely]]
    return nullptr;
  return threadReporter();
}

/// Gives the time of a scope to an activity, and then goes back to the one before.
class Interlude {
public:
  explicit Interlude(Part part) : Interlude(reporter(), {part}) {}
  Interlude(Reporter *reporter, const Activity &activity) : listening(reporter) {
    if (!listening) return;
    before = listening->current();
    listening->begin(activity, 1);
  }
  Interlude(const Interlude &) = delete;
  Interlude &operator=(const Interlude &) = delete;
  ~Interlude() {
    if (listening) listening->begin(before);
  }

private:
  Reporter *listening;
  Activity before;
};

} // namespace sot
