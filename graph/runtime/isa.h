#pragma once

#include <cstdint>
#include <string_view>

namespace sot::graph {

/// Every architecture but x86-64 has only the first.
enum class Isa : uint8_t { Baseline, Avx2, Avx512 };

/// The best that the processor has, up to the limit. The first call fixes it.
Isa hostIsa();

/// Takes "baseline", "avx2" or "avx512", and throws std::invalid_argument for anything else. False
/// if `hostIsa` has been fixed already, under another limit.
bool limitIsa(std::string_view name);

} // namespace sot::graph
