#pragma once

#include <llvm/ADT/StringRef.h>

#include <cstdint>
#include <optional>

namespace sot::graph {

/// Element types. A Bool occupies one byte: any nonzero byte reads as true.
enum class DType : uint8_t { Bool, I8, I16, I32, I64, U8, U16, U32, U64, F32, F64 };
inline constexpr int kDTypeCount = 11;

constexpr bool isFloat(DType type) { return type >= DType::F32; }
constexpr bool isInteger(DType type) { return type >= DType::I8 && type <= DType::U64; }
constexpr bool isSignedInteger(DType type) { return type >= DType::I8 && type <= DType::I64; }

int itemSize(DType type);

/// The names of the IR: "f32".
llvm::StringRef dtypeName(DType type);
std::optional<DType> parseDType(llvm::StringRef name);

/// The names of the frameworks: "float32".
llvm::StringRef longName(DType type);
std::optional<DType> parseLongName(llvm::StringRef name);

} // namespace sot::graph
