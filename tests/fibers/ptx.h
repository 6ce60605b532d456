// The part of PTX that LLVM writes for our kernels. Anything else is an error.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

namespace sot::fibers {

/// What the driver returns for it, and why.
struct Fault : std::runtime_error {
  enum Code : uint16_t {
    InvalidValue = 1,
    InvalidDevice = 101,
    InvalidContext = 201,
    InvalidPtx = 218,
    NotFound = 500,
    IllegalAddress = 700,
    Assert = 710,
    MisalignedAddress = 716,
    LaunchFailed = 719,
    CaptureUnsupported = 900,
  };
  Fault(Code result, const std::string &why) : runtime_error(why), code(result) {}
  Code code;
};

struct Type {
  enum Kind : uint8_t { Unsigned, Signed, Float, Bfloat };
  Kind kind = Unsigned;
  uint8_t bits = 0;

  bool isFloat() const { return kind >= Float; }
  /// The low bits, extended as the type says.
  uint64_t fit(uint64_t value) const {
    const int unused = 64 - bits;
    return kind == Signed ? static_cast<int64_t>(value << unused) >> unused
                          : value << unused >> unused;
  }
};

struct Instruction;
/// Gives the first operand from the others.
using Arithmetic = uint64_t (*)(const Instruction &, uint64_t, uint64_t, uint64_t, uint64_t);

struct Instruction {
  enum Kind : uint8_t {
    Compute,
    Pack,
    Unpack,
    Load,
    Store,
    Branch,
    Shuffle,
    Barrier,
    Assert,
    Return
  };
  enum Space : uint8_t { Global, Shared, Parameter };
  Kind kind = Compute;
  Space space = Global;
  /// Of the operands, and of the result.
  Type type, result;
  /// The elements of a vector or of a packed word. They are the first registers.
  uint8_t count = 1;
  /// It runs if its guard is not equal to this.
  bool skipsOn = false;
  uint32_t guard = 0;
  uint32_t registers[5] = {};
  /// Of an address, or the target of a branch; or what its arithmetic makes of a modifier.
  int64_t offset = 0;
  Arithmetic arithmetic = nullptr;
};

/// Sets the instruction's `arithmetic` for a name without its types, such as "mul.hi".
void chooseArithmetic(Instruction &instruction, const std::string &name);

struct Kernel {
  /// Registers that every kernel has. Constants are registers too.
  enum : uint8_t { kTrue, kThread, kBlock };
  std::string name;
  std::vector<Instruction> code;
  /// The first value of each.
  std::vector<uint64_t> registers{1, 0, 0};
  size_t parameters = 0, sharedBytes = 0, maxThreads = 0;
};

struct Module {
  std::map<std::string, Kernel> kernels;
  std::deque<std::vector<uint64_t>> data;
};

/// Throws Fault.
Module parse(const std::string &ptx);

struct Settings {
  bool isReversed = false;
  /// Null, or where to add the bytes of global memory that warps ask for, and those of the 32-byte
  /// sectors that hold them, each time that a warp's threads come to a load or a store.
  int64_t *traffic = nullptr;
};

/// Runs each thread as a fiber: with registers and a position of its own, until it has to wait.
/// Throws Fault for an assertion, a misaligned access, a race or an overrun in shared memory, and a
/// deadlock.
void run(const Kernel &kernel, unsigned blocks, unsigned threads, const uint64_t *parameters,
         const Settings &settings);

} // namespace sot::fibers
