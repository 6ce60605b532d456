// Stops a frame that CPython is running at the heads of its loops, where it can be taken over.
//
// Python 3.11 needs a trace function for that, and later versions a local event of
// `sys.monitoring`. The program sees neither. One frame of the process is watched at a time.
#pragma once

#include "opcode/cpython/frame.h"

namespace sot {

class BackEdgeListener {
public:
  /// The frame is the thread's current one, and is about to run the instruction `head`. The
  /// listener may change its slots, and move it with the functions below. False raises the pending
  /// exception at `head`.
  virtual bool onBackEdge(Frame frame, int head) noexcept = 0;
  /// The watch is over, and has slowed the program by about that many calls of a trace function.
  virtual void onWatchEnded(int64_t events) noexcept = 0;

protected:
  ~BackEdgeListener() = default;
};

/// Imports what `decode` and the watch need, so that they run no Python code later.
void prepareBackEdges();
/// Watches a running frame of this thread until it returns, its code is entered again, or
/// `mostEvents` have passed. False if a debugger, profiler or the like is active.
bool watchBackEdges(Frame frame, BackEdgeListener &listener, int64_t mostEvents);
/// Whether the watch has had over half of its events.
bool isWatchLate();
/// Any thread may end the watch.
void unwatchBackEdges();
/// While paused, the calls of this thread run at full speed. The frame must not go on meanwhile.
void pauseBackEdges(bool paused);

/// Each of these says how CPython goes on once the listener has returned true.
/// @{
void continueAt(Frame frame, const Instruction &instruction);
void continueByReturning(Frame frame, Object result);
/// @}
/// Lets the pending exception, whose traceback has the frame already, leave it past all handlers.
/// The value stack must be empty. Gives what the listener must return.
bool continueByRaising(Frame frame);

} // namespace sot
