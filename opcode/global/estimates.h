// What the global switch expects machine code to cost and to save, in units of 10 ns.
#pragma once

#include "opcode/cpython/frame.h"
#include "opcode/global/work.h"

namespace sot {

struct Segment;

constexpr int64_t costOfOp = 30'000;
/// A call on so many more elements takes one unit longer.
constexpr int64_t elementsPerUnit = 30;

/// How many calls a translation of one iteration would have. Many scalars come from a short loop.
int64_t opsOf(const Work &work, int64_t iterations = 1);
/// The elements of the largest tensor that is close to a frame's variables and globals.
int64_t elementsNear(Frame frame);

/// Without `kernels`, it is the least that compiling so many calls can cost.
int64_t costOfCompiling(int64_t ops, int64_t kernels = 0);
/// Only a compilation tells how many kernels are new, so this guesses.
int64_t costOfCompiling(const Segment &segment);
int64_t costOfLoop(int64_t operations);
/// What machine code would save in one run, against a replay of the steps.
int64_t promiseOf(const Segment &segment);

} // namespace sot
