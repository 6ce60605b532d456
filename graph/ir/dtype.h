#pragma once

#include <llvm/ADT/StringRef.h>

#include <cstdint>
#include <optional>

namespace sot::graph {

/// Element types. A Bool occupies one byte: any nonzero byte reads as true.
///
/// The two halves are moved, selected and cast, but nothing computes in them and they have no
/// constants. Where a result is rounded is thus up to the lowering, which knows its framework.
enum class DType : uint8_t { Bool, I8, I16, I32, I64, U8, U16, U32, U64, F32, F64, F16, BF16 };

constexpr bool isFloat(DType type) { return type == DType::F32 || type == DType::F64; }
constexpr bool isHalf(DType type) { return type >= DType::F16; }
constexpr bool hasGradients(DType type) { return isFloat(type) || isHalf(type); }
/// The dtype in which sums of this one are taken.
constexpr DType widened(DType type) { return isHalf(type) ? DType::F32 : type; }
constexpr bool isInteger(DType type) { return type >= DType::I8 && type <= DType::U64; }
constexpr bool isSignedInteger(DType type) { return type >= DType::I8 && type <= DType::I64; }

int itemSize(DType type);

/// The names of the IR: "f32".
llvm::StringRef dtypeName(DType type);

/// The names of the frameworks: "float32".
llvm::StringRef longName(DType type);
std::optional<DType> parseLongName(llvm::StringRef name);

} // namespace sot::graph
