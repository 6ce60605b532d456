#include "tests/graph/reference.h"

#include <cmath>
#include <cstring>
#include <stdexcept>
#include <sys/mman.h>
#include <unistd.h>

namespace sot::graph::test {
namespace {

__extension__ using Wide = __int128;

template <typename T> std::optional<bool> compare(Op op, T a, T b) {
  switch (op) {
  case Op::Equal: return a == b;
  case Op::NotEqual: return a != b;
  case Op::Less: return std::isless(static_cast<long double>(a), static_cast<long double>(b));
  case Op::LessEqual:
    return std::islessequal(static_cast<long double>(a), static_cast<long double>(b));
  case Op::Greater: return compare(Op::Less, b, a);
  case Op::GreaterEqual: return compare(Op::LessEqual, b, a);
  default: return std::nullopt;
  }
}

template <typename T> T floorDivide(T a, T b) {
  if (b == 0) return a / b;
  const T rest = std::fmod(a, b);
  T quotient = (a - rest) / b;
  if (rest != 0 && std::isless(b, 0) != std::isless(rest, 0)) quotient -= 1;
  if (quotient == 0) return std::copysign(T(0), a / b);
  const T whole = std::floor(quotient);
  return std::isgreater(quotient - whole, 0.5) ? whole + 1 : whole;
}

template <typename T> T floatResult(Op op, T a, T b) {
  switch (op) {
  case Op::Add: return a + b;
  case Op::Sub: return a - b;
  case Op::Mul: return a * b;
  case Op::Div: return a / b;
  case Op::FloorDiv: return floorDivide(a, b);
  case Op::FloorMod: {
    const T rest = std::fmod(a, b);
    if (rest == 0) return std::copysign(T(0), b);
    return std::isless(b, 0) != std::isless(rest, 0) ? rest + b : rest;
  }
  case Op::TruncDiv: return std::trunc(a / b);
  case Op::TruncMod: return std::fmod(a, b);
  case Op::Pow: return std::pow(a, b);
  case Op::Minimum: return std::isnan(a) || std::isless(a, b) ? a : b;
  case Op::Maximum: return std::isnan(a) || std::isgreater(a, b) ? a : b;
  case Op::FMin: return std::isnan(b) || std::isless(a, b) ? a : b;
  case Op::FMax: return std::isnan(b) || std::isgreater(a, b) ? a : b;
  case Op::Neg: return -a;
  case Op::Abs: return std::abs(a);
  case Op::Sign: return std::isnan(a) ? a : T(a > 0) - T(a < 0);
  case Op::CopySign: return std::copysign(a, b);
  case Op::Floor: return std::floor(a);
  case Op::Ceil: return std::ceil(a);
  case Op::Trunc: return std::trunc(a);
  case Op::Rint: return std::rint(a);
  case Op::Sqrt: return std::sqrt(a);
  case Op::Cbrt: return std::cbrt(a);
  case Op::Exp: return std::exp(a);
  case Op::Exp2: return std::exp2(a);
  case Op::Expm1: return std::expm1(a);
  case Op::Log: return std::log(a);
  case Op::Log2: return std::log2(a);
  case Op::Log10: return std::log10(a);
  case Op::Log1p: return std::log1p(a);
  case Op::Sin: return std::sin(a);
  case Op::Cos: return std::cos(a);
  case Op::Tan: return std::tan(a);
  case Op::Asin: return std::asin(a);
  case Op::Acos: return std::acos(a);
  case Op::Atan: return std::atan(a);
  case Op::Sinh: return std::sinh(a);
  case Op::Cosh: return std::cosh(a);
  case Op::Tanh: return std::tanh(a);
  case Op::Asinh: return std::asinh(a);
  case Op::Acosh: return std::acosh(a);
  case Op::Atanh: return std::atanh(a);
  case Op::Erf: return std::erf(a);
  case Op::Erfc: return std::erfc(a);
  case Op::Atan2: return std::atan2(a, b);
  case Op::Hypot: return std::hypot(a, b);
  default: throw std::logic_error("no reference for " + info(op).name.str());
  }
}

int64_t applyFloat(Op op, DType dtype, double a, double b) {
  if (auto result = compare(op, a, b)) return *result;
  switch (op) {
  case Op::IsNan: return std::isnan(a);
  case Op::IsInf: return std::isinf(a);
  case Op::IsFinite: return std::isfinite(a);
  case Op::SignBit: return std::signbit(a);
  default: break;
  }
  if (dtype == DType::F64) return floatLiteral(dtype, floatResult(op, a, b));
  return floatLiteral(dtype, floatResult(op, static_cast<float>(a), static_cast<float>(b)));
}

uint64_t power(Wide base, Wide exponent) {
  if (exponent < 0) return base * base != 1 ? 0 : power(base, exponent & 1);
  if (exponent == 0) return 1;
  const uint64_t root = power(base, exponent / 2);
  return root * root * (exponent % 2 == 1 ? static_cast<uint64_t>(base) : 1);
}

Wide integerResult(Op op, DType dtype, Wide a, Wide b) {
  if (auto result = compare(op, a, b)) return *result;
  const bool shiftsAllOut = b < 0 || b >= Wide{8} * itemSize(dtype);
  const bool roundedUp = b != 0 && a % b != 0 && (a < 0) != (b < 0);
  switch (op) {
  case Op::Add: return a + b;
  case Op::Sub: return a - b;
  case Op::Mul: return static_cast<uint64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
  case Op::FloorDiv: return b == 0 ? 0 : a / b - roundedUp;
  case Op::FloorMod: return b == 0 ? 0 : a % b + (roundedUp ? b : 0);
  case Op::TruncDiv: return b == 0 ? 0 : a / b;
  case Op::TruncMod: return b == 0 ? 0 : a % b;
  case Op::Pow: return power(a, b);
  case Op::Minimum:
  case Op::FMin: return std::min(a, b);
  case Op::Maximum:
  case Op::FMax: return std::max(a, b);
  case Op::And: return a & b;
  case Op::Or: return a | b;
  case Op::Xor: return a ^ b;
  case Op::Not: return dtype == DType::Bool ? 1 - a : ~a;
  case Op::ShiftLeft: return shiftsAllOut ? 0 : a << b;
  case Op::ShiftRight: return a >> (shiftsAllOut ? 64 : b);
  case Op::Neg: return -a;
  case Op::Abs: return a < 0 ? -a : a;
  case Op::Sign: return Wide(a > 0) - Wide(a < 0);
  default: throw std::logic_error("no reference for " + info(op).name.str());
  }
}

Wide widen(DType dtype, int64_t value) {
  return dtype == DType::U64 ? Wide{static_cast<uint64_t>(value)} : Wide{value};
}

} // namespace

int64_t referenceApply(Op op, DType dtype, llvm::ArrayRef<int64_t> operands) {
  const int64_t a = operands.front(), b = operands.back();
  if (op == Op::Select) return a != 0 ? operands[1] : b;
  if (isFloat(dtype)) return applyFloat(op, dtype, literalAsFloat(a), literalAsFloat(b));
  return integerLiteral(
      dtype, static_cast<uint64_t>(integerResult(op, dtype, widen(dtype, a), widen(dtype, b))));
}

int64_t referenceCast(int64_t value, DType from, DType to) {
  if (!isFloat(from)) return convertInteger(to, value, from != DType::U64);
  const double number = literalAsFloat(value);
  if (isFloat(to)) return floatLiteral(to, number);
  return integerLiteral(to, to == DType::Bool ? number != 0
                                              : static_cast<uint64_t>(static_cast<Wide>(number)));
}

bool matches(DType dtype, int64_t actual, int64_t expected, double ulps) {
  if (actual == expected || !isFloat(dtype)) return actual == expected;
  const double a = literalAsFloat(actual), b = literalAsFloat(expected);
  if (std::isnan(a) || std::isnan(b)) return std::isnan(a) && std::isnan(b);
  if (ulps == 0 || std::isinf(b)) return false;
  const bool single = dtype == DType::F32;
  const int exponent = std::max(std::ilogb(b), single ? -126 : -1022);
  return std::abs(a - b) <= ulps * std::ldexp(1.0, exponent - (single ? 23 : 52));
}

GuardedMemory::GuardedMemory(DType dtype, size_t count, bool atEnd) : dtype_(dtype) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t bytes = count * itemSize(dtype), usable = (bytes + page - 1) / page * page;
  mappedBytes_ = usable + 2 * page;
  mapping_ = static_cast<char *>(
      mmap(nullptr, mappedBytes_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(mapping_ + page, usable, PROT_READ | PROT_WRITE);
  std::memset(mapping_ + page, 0x5a, usable);
  data_ = mapping_ + page + (atEnd ? usable - bytes : 0);
}

GuardedMemory::~GuardedMemory() { munmap(mapping_, mappedBytes_); }

int64_t GuardedMemory::get(int64_t position) const {
  if (dtype_ == DType::F32) return floatLiteral(dtype_, *static_cast<float *>(at(position)));
  uint64_t bits = 0;
  std::memcpy(&bits, at(position), itemSize(dtype_));
  return isInteger(dtype_) ? integerLiteral(dtype_, bits) : static_cast<int64_t>(bits);
}

void GuardedMemory::set(int64_t position, int64_t value) {
  if (dtype_ == DType::F32)
    *static_cast<float *>(at(position)) = static_cast<float>(literalAsFloat(value));
  else
    std::memcpy(at(position), &value, itemSize(dtype_));
}

} // namespace sot::graph::test
