// What PTX's instructions compute. A float operation must name its rounding: without that, the
// driver would be free to fuse it with its neighbour.

#include "tests/fibers/ptx.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace sot::fibers {
namespace {

using Table = std::map<std::string, Arithmetic>;

int64_t asSigned(uint64_t bits) { return static_cast<int64_t>(bits); }
__int128 widened(Type type, uint64_t bits) {
  return type.kind == Type::Signed ? __int128{asSigned(type.fit(bits))} : __int128{type.fit(bits)};
}

template <typename T> T floatOf(uint64_t bits) {
  return std::bit_cast<T>(
      static_cast<std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>(bits));
}
uint64_t bitsOf(float value) { return std::bit_cast<uint32_t>(value); }
uint64_t bitsOf(double value) { return std::bit_cast<uint64_t>(value); }

int mantissaBitsOf(Type half) { return half.kind == Type::Bfloat ? 7 : 10; }
int biasOf(Type half) { return half.kind == Type::Bfloat ? 127 : 15; }

double decode(Type type, uint64_t bits) {
  if (type.bits > 16) return type.bits == 32 ? floatOf<float>(bits) : floatOf<double>(bits);
  const int width = mantissaBitsOf(type), exponent = static_cast<int>(bits & 0x7fff) >> width;
  const int mantissa = static_cast<int>(bits) & ((1 << width) - 1);
  double size = std::ldexp(mantissa + (exponent > 0 ? 1 << width : 0),
                           std::max(exponent, 1) - biasOf(type) - width);
  if (exponent == 2 * biasOf(type) + 1) size = mantissa == 0 ? HUGE_VAL : NAN;
  return (bits & 0x8000) != 0 ? -size : size;
}

uint64_t encode(Type type, double value) {
  if (type.bits > 16) return type.bits == 32 ? bitsOf(static_cast<float>(value)) : bitsOf(value);
  if (std::isnan(value)) return 0x7fff;
  const int width = mantissaBitsOf(type), bias = biasOf(type);
  const int exponent = std::clamp(std::ilogb(value), 1 - bias, bias + 1);
  const double steps = std::nearbyint(std::ldexp(std::abs(value), width - exponent));
  const double bits =
      std::min<double>(steps + ((exponent + bias - 1) << width), (2 * bias + 1) << width);
  return static_cast<uint64_t>(bits) | (std::signbit(value) ? 0x8000 : 0);
}

/// Floats saturate at the ends of an integer type, and NaN becomes 0.
uint64_t convertFloat(Type to, double value) {
  if (to.isFloat()) return encode(to, value);
  const int width = to.bits - (to.kind == Type::Signed ? 1 : 0);
  const __int128 most = (__int128{1} << width) - 1, least = to.kind == Type::Signed ? -most - 1 : 0;
  if (std::isnan(value)) return 0;
  return static_cast<uint64_t>(
      std::clamp(static_cast<__int128>(std::clamp(value, -0x1p70, 0x1p70)), least, most));
}

uint64_t convert(const Instruction &i, uint64_t bits) {
  if (i.type.isFloat()) return convertFloat(i.result, decode(i.type, bits));
  if (!i.result.isFloat()) return i.type.fit(bits);
  const __int128 value = widened(i.type, bits);
  return i.result.bits == 32 ? bitsOf(static_cast<float>(value))
                             : encode(i.result, static_cast<double>(value));
}

uint64_t lowBits(uint64_t count) { return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1; }

uint64_t extractField(Type type, uint64_t bits, uint64_t position, uint64_t length) {
  const uint64_t field =
      static_cast<uint64_t>(widened(type, bits) >> std::min<uint64_t>(position, 64));
  if (length == 0) return 0;
  return Type{type.kind, static_cast<uint8_t>(std::min<uint64_t>(length, 64))}.fit(field);
}

uint64_t permuteBytes(uint64_t bytes, uint64_t picks) {
  uint64_t result = 0;
  for (int place = 0; place < 4; ++place, picks >>= 4) {
    const auto byte = static_cast<int8_t>(bytes >> (8 * (picks & 7)));
    result |= uint64_t{static_cast<uint8_t>((picks & 8) != 0 ? byte >> 7 : byte)} << (8 * place);
  }
  return result;
}

uint64_t joined(uint64_t low, uint64_t high) { return high << 32 | static_cast<uint32_t>(low); }

/// It ignores NaN, and -0 is less than 0.
template <typename T> T lesser(T a, T b) {
  return a == b && std::signbit(b) ? b : std::isnan(a) || b < a ? b : a;
}

enum Relation : uint8_t { Less = 1, Equal = 2, Greater = 4, Unordered = 8 };

template <typename T> bool relates(const Instruction &i, T a, T b) {
  return (i.offset & (a < b ? Less : a == b ? Equal : a > b ? Greater : Unordered)) != 0;
}

#define SOT_ROW(name, value)                                                                       \
  {name,                                                                                           \
   []([[maybe_unused]] const Instruction &i, uint64_t a, [[maybe_unused]] uint64_t b,              \
      [[maybe_unused]] uint64_t c, [[maybe_unused]] uint64_t d) -> uint64_t { return value; }}

const Table kAnyType = {
    SOT_ROW("mov", a),
    SOT_ROW("cvta.global", a),
    SOT_ROW("cvta.to.global", a),
    SOT_ROW("selp", c != 0 ? a : b),
    SOT_ROW("cvt", convert(i, a)),
    SOT_ROW("cvt.rn", convert(i, a)),
    SOT_ROW("cvt.rni", convertFloat(i.result, std::nearbyint(decode(i.type, a)))),
    SOT_ROW("cvt.rzi", convertFloat(i.result, std::trunc(decode(i.type, a)))),
    SOT_ROW("cvt.rmi", convertFloat(i.result, std::floor(decode(i.type, a)))),
    SOT_ROW("cvt.rpi", convertFloat(i.result, std::ceil(decode(i.type, a)))),
};

/// A quotient by zero is unspecified.
const Table kIntegers = {
    SOT_ROW("add", a + b),
    SOT_ROW("sub", a - b),
    SOT_ROW("mul.lo", a *b),
    SOT_ROW("mad.lo", a *b + c),
    SOT_ROW("mul.wide", i.type.fit(a) * i.type.fit(b)),
    SOT_ROW("mul.hi",
            static_cast<__uint128_t>(widened(i.type, a)) * widened(i.type, b) >> i.type.bits),
    SOT_ROW("div", i.type.fit(b) == 0 ? ~a : widened(i.type, a) / widened(i.type, b)),
    SOT_ROW("rem", i.type.fit(b) == 0 ? ~a : widened(i.type, a) % widened(i.type, b)),
    SOT_ROW("neg", -a),
    SOT_ROW("abs", widened(i.type, a) < 0 ? -a : a),
    SOT_ROW("min", widened(i.type, a) < widened(i.type, b) ? a : b),
    SOT_ROW("max", widened(i.type, a) > widened(i.type, b) ? a : b),
    SOT_ROW("and", a &b),
    SOT_ROW("or", a | b),
    SOT_ROW("xor", a ^ b),
    SOT_ROW("not", ~a),
    SOT_ROW("shl", static_cast<uint32_t>(b) < 64 ? a << static_cast<uint32_t>(b) : 0),
    SOT_ROW("shr", widened(i.type, a) >> std::min<uint32_t>(b, 64)),
    SOT_ROW("shf.l.wrap", joined(a, b) << (c & 31) >> 32),
    SOT_ROW("shf.r.wrap", joined(a, b) >> (c & 31)),
    SOT_ROW("clz", std::countl_zero(i.type.fit(a)) - (64 - i.type.bits)),
    SOT_ROW("bfe", extractField(i.type, a, b & 0xff, c & 0xff)),
    SOT_ROW("bfi", b ^ ((b ^ a << (c & 63)) & lowBits(d & 0xff) << (c & 63))),
    SOT_ROW("prmt", permuteBytes(joined(a, b), c)),
    SOT_ROW("setp", relates(i, widened(i.type, a), widened(i.type, b))),
};

template <typename T>
const Table kFloats = {
    SOT_ROW("add.rn", bitsOf(floatOf<T>(a) + floatOf<T>(b))),
    SOT_ROW("sub.rn", bitsOf(floatOf<T>(a) - floatOf<T>(b))),
    SOT_ROW("mul.rn", bitsOf(floatOf<T>(a) * floatOf<T>(b))),
    SOT_ROW("div.rn", bitsOf(floatOf<T>(a) / floatOf<T>(b))),
    SOT_ROW("rcp.rn", bitsOf(1 / floatOf<T>(a))),
    SOT_ROW("fma.rn", bitsOf(std::fma(floatOf<T>(a), floatOf<T>(b), floatOf<T>(c)))),
    SOT_ROW("sqrt.rn", bitsOf(std::sqrt(floatOf<T>(a)))),
    SOT_ROW("neg", bitsOf(-floatOf<T>(a))),
    SOT_ROW("min", bitsOf(lesser(floatOf<T>(a), floatOf<T>(b)))),
    SOT_ROW("max", bitsOf(-lesser(-floatOf<T>(a), -floatOf<T>(b)))),
    SOT_ROW("abs", bitsOf(std::abs(floatOf<T>(a)))),
    SOT_ROW("setp", relates(i, floatOf<T>(a), floatOf<T>(b))),
};

/// LLVM narrows these, where they come between the casts of a half.
const Table kHalves = {
    SOT_ROW("neg", a ^ 0x8000),
    SOT_ROW("abs", a & 0x7fff),
    SOT_ROW("setp", relates(i, decode(i.type, a), decode(i.type, b))),
};

#undef SOT_ROW

int relationsOf(std::string name) {
  const std::map<std::string, int> ordered = {{"eq", Equal},      {"ne", Less | Greater},
                                              {"lt", Less},       {"le", Less | Equal},
                                              {"gt", Greater},    {"ge", Greater | Equal},
                                              {"nan", Unordered}, {"num", Less | Equal | Greater}};
  if (name.back() != 'u') return ordered.at(name);
  name.pop_back();
  return ordered.at(name) | Unordered;
}

} // namespace

void chooseArithmetic(Instruction &instruction, const std::string &name) {
  const bool compares = name.starts_with("setp.");
  if (compares) {
    instruction.offset = relationsOf(name.substr(5));
    instruction.result = {Type::Unsigned, 1};
  }
  if (name == "mul.wide") instruction.result.bits *= 2;
  const Type type = instruction.type;
  const Table &table = kAnyType.contains(name) ? kAnyType
                       : !type.isFloat()       ? kIntegers
                       : type.bits == 16       ? kHalves
                       : type.bits == 32       ? kFloats<float>
                                               : kFloats<double>;
  const auto row = table.find(compares ? "setp" : name);
  if (row == table.end() || type.bits == 0) throw std::invalid_argument("an unknown instruction");
  instruction.arithmetic = row->second;
}

} // namespace sot::fibers
