// What the engine tells the layers above it. While nothing listens, each hook tests one pointer or
// flag.
#pragma once

#include "opcode/record/activation.h"
#include "opcode/record/recorder.h"
#include "opcode/replay/translation.h"

namespace sot {

/// Hears, on every thread, of what is recorded, compiled and found. It must live as long as the
/// process, and leave a pending exception as it is.
class Observer {
public:
  void setListening(bool listens) {
    Observer **link = &first;
    while (*link && *link != this) link = &(*link)->next;
    if (listens == (*link == this)) return;
    if (listens) next = nullptr;
    *link = listens ? this : next;
  }
  template <typename Hook, typename... Values>
  static void notify(Hook hook, const Values &...values) {
    for (Observer *observer = first; observer; observer = observer->next) [[unlikely]]
      (observer->*hook)(values...);
  }

  virtual void missed(const Activation &) {}
  virtual void recordsInstruction(const Activation &) {}
  /// Comes while the recording's objects are still alive. The frame is the segment's first.
  virtual void recorded(const Segment &, const Recorder &, const Activation &) {}
  virtual void compiled(const Segment &) {}
  virtual void compiledLoop(const Loop &, const loops::Code &) {}
  virtual void hit(const Segment &) {}
  /// An event is no news if it is a fallback that has happened there before.
  virtual void met(const Translation &, const Event &, bool /*isNews*/) {}

protected:
  ~Observer() = default;

private:
  static inline Observer *first = nullptr;
  Observer *next = nullptr;
};

/// `PARTS` in `sot/_reports/steps.py` has the names.
enum class Part : uint8_t { Translation, Compilation, Guards, Native, Framework, Python };

/// Hears where the time of one outermost translated call goes, on its own thread.
class Profiler {
public:
  using Work = llvm::function_ref<PyObject *()>;
  /// While `settings.reporting` is set, every translated call is made through this.
  static inline PyObject *(*profileCall)(Translation &, PyObject *target, Work call) = nullptr;
  static inline constinit thread_local Profiler *running = nullptr;

  /// One replay of a segment.
  class Run {
  public:
    virtual ~Run() = default;
    virtual void runsStep(size_t position) const = 0;
    virtual void runsRegion(const Region &region) const = 0;
    virtual void ends(const Registers &registers) const = 0;
  };

  /// From now on, time goes to this part.
  virtual void begin(Part part) = 0;
  virtual void runsPython(const Activation *activation) = 0;
  virtual void runsLoop(const Activation &activation) = 0;
  virtual void runsUntranslated(PyObject *target) = 0;
  /// The segments that follow start in a callee of `caller`, which may be null.
  virtual void looksUp(const Activation *caller) = 0;
  virtual std::unique_ptr<Run> replays(const Segment &segment, const Registers &registers) = 0;
  /// These two go back to what came before.
  virtual void during(Part part, llvm::function_ref<void()> work) = 0;
  virtual PyObject *callsFramework(PyObject *op, const Activation *caller, bool recording,
                                   Work call) = 0;

protected:
  ~Profiler() = default;
};

/// Null unless this thread is in a profiled call.
inline Profiler *profiler() {
  if (!settings.reporting) [[likely]]
    return nullptr;
  return Profiler::running;
}

} // namespace sot
