// A fiber runs until it comes to a shuffle or a barrier, and a warp until it comes to a barrier. So
// each thread and each warp gets as far ahead of the others as a device could let it.

#include "tests/fibers/ptx.h"

#include <algorithm>
#include <cstring>
#include <set>
#include <span>
#include <utility>

namespace sot::fibers {
namespace {

constexpr unsigned kWarp = 32;

class BlockRunner {
public:
  BlockRunner(const Kernel &kernel, unsigned threads, const uint64_t *parameters,
              const Settings &settings)
      : kernel_(kernel), parameters_(parameters), settings_(settings), fibers_(threads) {
    for (unsigned number = 0; number < threads; ++number) {
      fibers_[number].registers = kernel.registers;
      fibers_[number].registers[Kernel::kThread] = number;
    }
  }

  void run(unsigned block) {
    shared_.assign(kernel_.sharedBytes / 8 + 1, 0);
    uses_.assign(kernel_.sharedBytes, {});
    for (Fiber &fiber : fibers_) {
      fiber.next = kernel_.code.data();
      fiber.registers[Kernel::kBlock] = block;
    }
    for (phase_ = 1;; ++phase_) {
      const size_t warps = fibers_.size() / kWarp;
      for (size_t turn = 0; turn < warps; ++turn)
        runWarp(std::span(fibers_).subspan(inOrder(turn, warps) * kWarp, kWarp));
      if (!areTogether(fibers_)) fail(Fault::LaunchFailed, "not all of a block comes to a barrier");
      if (fibers_[0].next->kind == Instruction::Return) return countTraffic();
      for (Fiber &fiber : fibers_) ++fiber.next;
    }
  }

private:
  struct Fiber {
    const Instruction *next = nullptr;
    std::vector<uint64_t> registers;
  };
  /// Of a byte of shared memory: the last phase between barriers that wrote it and read it, and
  /// who.
  struct Use {
    static constexpr uint64_t kSeveral = ~uint64_t{0};
    uint64_t written = 0, writer = 0, read = 0, reader = 0;
  };

  [[noreturn]] void fail(Fault::Code code, const std::string &why) const {
    throw Fault(code, why + " in " + kernel_.name);
  }
  size_t inOrder(size_t turn, size_t count) const {
    return settings_.isReversed ? count - 1 - turn : turn;
  }

  static bool areTogether(std::span<const Fiber> fibers) {
    auto placeOf = [](const Fiber &fiber) {
      return fiber.next->kind == Instruction::Return ? nullptr : fiber.next;
    };
    return std::ranges::all_of(
        fibers, [&](const Fiber &each) { return placeOf(each) == placeOf(fibers[0]); });
  }

  void runWarp(std::span<Fiber> warp) {
    for (;;) {
      for (size_t turn = 0; turn < kWarp; ++turn) resume(warp[inOrder(turn, kWarp)]);
      if (!areTogether(warp))
        fail(Fault::LaunchFailed, "a warp's threads wait in different places");
      const Instruction &shuffle = *warp[0].next;
      if (shuffle.kind != Instruction::Shuffle) return;
      uint32_t offered[kWarp];
      for (size_t lane = 0; lane < kWarp; ++lane)
        offered[lane] = warp[lane].registers[shuffle.registers[1]];
      for (size_t lane = 0; lane < kWarp; ++lane) {
        uint64_t *registers = warp[lane].registers.data();
        registers[shuffle.registers[0]] = offered[(lane ^ registers[shuffle.registers[2]]) % kWarp];
        ++warp[lane].next;
      }
    }
  }

  void resume(Fiber &fiber) {
    uint64_t *const registers = fiber.registers.data();
    for (const Instruction *next = fiber.next;;) {
      const Instruction &now = *next++;
      if ((registers[now.guard] != 0) == now.skipsOn) continue;
      auto operand = [&](unsigned number) -> uint64_t & {
        return registers[now.registers[number]];
      };
      switch (now.kind) {
      case Instruction::Compute:
        operand(0) =
            now.result.fit(now.arithmetic(now, operand(1), operand(2), operand(3), operand(4)));
        break;
      case Instruction::Pack:
      case Instruction::Unpack: repack(now, registers); break;
      case Instruction::Load:
      case Instruction::Store: access(now, registers); break;
      case Instruction::Branch: next = &kernel_.code[now.offset]; break;
      case Instruction::Assert: fail(Fault::Assert, "an assertion failed");
      default: fiber.next = &now; return;
      }
    }
  }

  static void repack(const Instruction &now, uint64_t *registers) {
    const Type part{Type::Unsigned, static_cast<uint8_t>(now.type.bits / now.count)};
    uint64_t &whole = registers[now.registers[now.count]], packed = 0;
    for (unsigned number = 0; number < now.count; ++number) {
      uint64_t &element = registers[now.registers[number]];
      if (now.kind == Instruction::Unpack) element = part.fit(whole >> (number * part.bits));
      packed |= part.fit(element) << (number * part.bits);
    }
    if (now.kind == Instruction::Pack) whole = packed;
  }

  void access(const Instruction &now, uint64_t *registers) {
    const size_t size = now.type.bits / 8, bytes = size * now.count;
    uint64_t address = registers[now.registers[now.count]] + now.offset;
    if ((address & (bytes - 1)) != 0)
      fail(Fault::MisalignedAddress, "a misaligned access of " + std::to_string(bytes) + " bytes");
    if (now.space == Instruction::Global && settings_.traffic) {
      const uint64_t thread = registers[Kernel::kThread];
      requests_[{&now, thread / kWarp, visits_[{&now, thread}]++}].insert(address);
    }
    if (now.space == Instruction::Parameter) address += reinterpret_cast<uintptr_t>(parameters_);
    if (now.space == Instruction::Shared) {
      watch(address, bytes, now.kind == Instruction::Store, registers[Kernel::kThread]);
      address += reinterpret_cast<uintptr_t>(shared_.data());
    }
    for (unsigned number = 0; number < now.count; ++number, address += size) {
      uint64_t &element = registers[now.registers[number]];
      if (now.kind == Instruction::Store) {
        std::memcpy(reinterpret_cast<void *>(address), &element, size);
      } else {
        std::memcpy(&element, reinterpret_cast<const void *>(address), size);
        element = now.type.fit(element);
      }
    }
  }

  void countTraffic() {
    constexpr int64_t kSector = 32;
    for (const auto &[request, addresses] : std::exchange(requests_, {})) {
      // One value for a whole warp is no stream.
      if (addresses.size() == 1) continue;
      const Instruction &access = *std::get<0>(request);
      std::set<uint64_t> sectors;
      for (uint64_t address : addresses) sectors.insert(address / kSector);
      settings_.traffic[0] += std::ssize(addresses) * access.count * access.type.bits / 8;
      settings_.traffic[1] += std::ssize(sectors) * kSector;
    }
    visits_.clear();
  }

  void watch(uint64_t address, size_t bytes, bool writes, uint64_t thread) {
    if (address > uses_.size() || bytes > uses_.size() - address)
      fail(Fault::IllegalAddress, "an access outside shared memory");
    for (Use &use : std::span(uses_).subspan(address, bytes)) {
      if ((use.written == phase_ && use.writer != thread) ||
          (writes && use.read == phase_ && use.reader != thread) || (!writes && use.written == 0))
        fail(Fault::LaunchFailed, "a race on shared memory, or a read of what nothing wrote,");
      if (writes)
        use = {phase_, thread};
      else
        use = {use.written, use.writer, phase_,
               use.read == phase_ && use.reader != thread ? Use::kSeveral : thread};
    }
  }

  const Kernel &kernel_;
  const uint64_t *parameters_;
  const Settings &settings_;
  std::vector<Fiber> fibers_;
  std::vector<uint64_t> shared_;
  std::vector<Use> uses_;
  uint64_t phase_ = 0;
  /// How often each thread has come to an access; and a warp's addresses for each such visit.
  std::map<std::pair<const Instruction *, uint64_t>, uint64_t> visits_;
  std::map<std::tuple<const Instruction *, uint64_t, uint64_t>, std::set<uint64_t>> requests_;
};

} // namespace

void run(const Kernel &kernel, unsigned blocks, unsigned threads, const uint64_t *parameters,
         const Settings &settings) {
  if (blocks == 0 || threads == 0 || threads % kWarp != 0 || threads > kernel.maxThreads)
    throw Fault(Fault::InvalidValue, "a grid that " + kernel.name + " cannot have");
  BlockRunner runner(kernel, threads, parameters, settings);
  for (unsigned turn = 0; turn < blocks; ++turn)
    runner.run(settings.isReversed ? blocks - 1 - turn : turn);
}

} // namespace sot::fibers
