#include "graph/runtime/isa.h"

#include <algorithm>
#include <optional>
#include <stdexcept>
#include <string>

namespace sot::graph {
namespace {

Isa chosenLimit = Isa::Avx512;
std::optional<Isa> fixedLimit;

Isa detectIsa() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2") &&
      __builtin_cpu_supports("f16c"))
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                   __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")
               ? Isa::Avx512
               : Isa::Avx2;
#endif
  return Isa::Baseline;
}

} // namespace

Isa hostIsa() {
  static const Isa isa = std::min(detectIsa(), fixedLimit.emplace(chosenLimit));
  return isa;
}

bool limitIsa(std::string_view name) {
  constexpr std::string_view kNames[] = {"baseline", "avx2", "avx512"};
  const auto *found = std::ranges::find(kNames, name);
  if (found == std::end(kNames))
    throw std::invalid_argument("unknown instruction set " + std::string(name));
  chosenLimit = static_cast<Isa>(found - kNames);
  return fixedLimit.value_or(chosenLimit) == chosenLimit;
}

} // namespace sot::graph
