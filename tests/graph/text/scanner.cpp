#include "tests/graph/text/scanner.h"

#include "graph/ir/literal.h"
#include "tests/graph/text/parse.h"

#include <fmt/format.h>
#include <llvm/ADT/Sequence.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/SaveAndRestore.h>

#include <charconv>
#include <stdexcept>

namespace sot::graph::test {
namespace {

template <typename Number> std::optional<Number> parseNumber(llvm::StringRef text) {
  Number value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

std::optional<int64_t> parseLiteral(DType dtype, llvm::StringRef text) {
  if (dtype == DType::F32) {
    if (auto value = parseNumber<float>(text)) return floatLiteral(dtype, *value);
  } else if (dtype == DType::F64) {
    if (auto value = parseNumber<double>(text)) return floatLiteral(dtype, *value);
  } else if (dtype == DType::U64) {
    if (auto value = parseNumber<uint64_t>(text)) return static_cast<int64_t>(*value);
  } else {
    return parseNumber<int64_t>(text);
  }
  return std::nullopt;
}

} // namespace

std::optional<DType> parseDType(llvm::StringRef name) {
  for (const DType dtype : llvm::enum_seq_inclusive(DType::Bool, DType::BF16,
                                                    llvm::force_iteration_on_noniterable_enum))
    if (dtypeName(dtype) == name) return dtype;
  return std::nullopt;
}

void Scanner::readAll(llvm::function_ref<void()> statement) try {
  for (advance(); !isAtEnd_;) statement();
} catch (const std::exception &error) {
  throw std::invalid_argument(fmt::format("line {}: {}", lineNumber_, error.what()));
}

void Scanner::advance() {
  if (!rest_.empty()) fail("the end of the line");
  indent_ = 0;
  while (rest_.empty() && !text_.empty()) {
    std::tie(rest_, text_) = text_.split('\n');
    ++lineNumber_;
    rest_ = rest_.rtrim();
    indent_ = rest_.size() - rest_.ltrim().size();
    rest_ = rest_.ltrim();
  }
  isAtEnd_ = rest_.empty();
}

void Scanner::fail(llvm::StringRef expected) const {
  throw std::invalid_argument(fmt::format("expected {} at '{}'", expected.str(), rest_.str()));
}

bool Scanner::accept(llvm::StringRef token) {
  if (!rest_.consume_front(token)) return false;
  rest_ = rest_.ltrim();
  return true;
}

void Scanner::expect(llvm::StringRef token) {
  if (!accept(token)) fail("'" + token.str() + "'");
}

llvm::StringRef Scanner::word() {
  const llvm::StringRef text =
      rest_.take_while([](char c) { return llvm::isAlnum(c) || c == '_'; });
  if (text.empty()) fail("a name");
  accept(text);
  return text;
}

template <typename Integer> Integer Scanner::number(llvm::StringRef expected) {
  Integer result = 0;
  if (rest_.consumeInteger(10, result)) fail(expected);
  rest_ = rest_.ltrim();
  return result;
}

int64_t Scanner::integer() { return number<int64_t>("an integer"); }

void Scanner::list(llvm::StringRef close, llvm::function_ref<void()> item) {
  if (accept(close)) return;
  do item();
  while (accept(","));
  expect(close);
}

Dim Scanner::factor() {
  // More than a Dim can hold, and less than the stack can.
  constexpr int kMaxDepth = 512;
  const llvm::SaveAndRestore deeper(depth_, depth_ + 1);
  if (depth_ > kMaxDepth) throw std::invalid_argument("a size expression is nested too deeply");
  using Function = Dim (*)(const Dim &, const Dim &);
  constexpr std::pair<const char *, Function> kFunctions[] = {
      {"div(", floorDiv}, {"mod(", floorMod}, {"min(", minimum}, {"max(", maximum}};
  for (auto [name, function] : kFunctions) {
    if (!accept(name)) continue;
    const Dim left = sum();
    expect(",");
    const Dim right = sum();
    expect(")");
    return function(left, right);
  }
  if (accept("-")) return -factor();
  return accept("s") ? Dim::symbol(number<unsigned>("the number of a symbol")) : Dim(integer());
}

Dim Scanner::product() {
  const bool isNegative = accept("-");
  Dim result = isNegative ? -1 : 1;
  do {
    // The least int64 is the negative of no other.
    const bool isLeast = isNegative && accept("9223372036854775808");
    result = isLeast ? -result * INT64_MIN : result * factor();
  } while (accept("*"));
  return result;
}

Dim Scanner::sum() {
  Dim result = product();
  while (accept("+") || rest_.starts_with("-")) result += product();
  return result;
}

Shape Scanner::dims() {
  Shape result;
  expect("[");
  list("]", [&] { result.push_back(sum()); });
  return result;
}

int64_t Scanner::literal(DType dtype) {
  const int64_t result = known(parseLiteral(dtype, rest_), "a number");
  rest_ = "";
  return result;
}

llvm::StringRef Scanner::valueName() {
  expect("%");
  return word();
}

std::pair<llvm::StringRef, DType> Scanner::declaration() {
  const llvm::StringRef name = valueName();
  expect(":");
  return {name, known(parseDType(word()), "a dtype")};
}

uint32_t Scanner::bind(llvm::StringRef name, uint32_t id) {
  if (!names_.try_emplace(name, id).second)
    throw std::invalid_argument("%" + name.str() + " is defined twice");
  return id;
}

uint32_t Scanner::value() {
  const auto found = names_.find(valueName());
  if (found == names_.end()) fail("a value that is defined above");
  return found->second;
}

llvm::SmallVector<uint32_t, 3> Scanner::values() {
  llvm::SmallVector<uint32_t, 3> ids;
  do ids.push_back(value());
  while (accept(","));
  return ids;
}

} // namespace sot::graph::test
