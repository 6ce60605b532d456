#include "graph/cpu/processor.h"

#include <llvm/ADT/StringMap.h>
#include <llvm/TargetParser/Host.h>
#include <llvm/TargetParser/Triple.h>

#include <cstdlib>
#include <optional>
#include <stdexcept>

namespace sot::graph {
namespace {

enum class Isa : uint8_t { Baseline, Avx2, Avx512 };

std::optional<Isa> chosenLimit, fixedLimit;

Isa parseIsa(llvm::StringRef name) {
  if (name.empty() || name == "avx512") return Isa::Avx512;
  if (name == "avx2") return Isa::Avx2;
  if (name == "baseline") return Isa::Baseline;
  throw std::runtime_error("SOT_MAX_ISA must be avx512, avx2 or baseline, not " + name.str());
}

Processor detect() {
  const char *setting = std::getenv("SOT_MAX_ISA");
  const Isa limit = chosenLimit ? *chosenLimit : parseIsa(setting ? setting : "");
  fixedLimit = limit;
  Processor target{llvm::sys::getProcessTriple(), "generic"};
  const llvm::Triple triple(target.triple);
  if (triple.isAArch64()) target.hasFma = target.convertsHalves = true;
  if (triple.getArch() != llvm::Triple::x86_64) return target;

  target.cpu = "x86-64";
  const llvm::StringMap<bool> host = llvm::sys::getHostCPUFeatures();
  auto enable = [&](std::initializer_list<const char *> names) {
    for (const char *name : names)
      if (!host.lookup(name)) return false;
    for (const char *name : names)
      target.features += (target.features.empty() ? "+" : ",+") + std::string(name);
    return true;
  };
  if (limit >= Isa::Avx2 && enable({"avx2", "fma", "bmi", "bmi2"})) {
    target.vectorBytes = 32;
    target.hasFma = true;
    target.convertsHalves = enable({"f16c"});
    if (limit >= Isa::Avx512 && enable({"avx512f", "avx512bw", "avx512dq", "avx512vl"})) {
      target.vectorBytes = 64;
      target.hasAvx512 = true;
    }
  }
  return target;
}

} // namespace

const Processor &hostProcessor() {
  static const Processor target = detect();
  return target;
}

bool limitIsa(const std::string &name) {
  chosenLimit = parseIsa(name);
  return !fixedLimit || fixedLimit == chosenLimit;
}

} // namespace sot::graph
