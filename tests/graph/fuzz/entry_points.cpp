// What libFuzzer calls. SOT_FUZZ_TARGET is `text` or `cache`.

#include "graph/ir/ops.h"
#include "tests/graph/fuzz/targets.h"
#include "tests/graph/text/parse.h"

#include <llvm/ADT/StringExtras.h>

#include <cstdlib>
#include <random>
#include <vector>

/// Weak, since `graph_tests` is linked without libFuzzer.
extern "C" [[gnu::weak]] size_t LLVMFuzzerMutate(char *data, size_t size, size_t capacity);

namespace sot::graph::test {
namespace {

bool fuzzesCache() {
  static const char *const name = std::getenv("SOT_FUZZ_TARGET");
  return name && llvm::StringRef(name) == "cache";
}

constexpr llvm::StringLiteral kSizes =
    "0|1|2|3|-1|s0|s1|s0*s1|s0 - s1|1 - s0|div(s0, s1)|mod(s0, 2)|min(s0, 1)|max(s1, -s0)|1, 1||"
    "4294967296|9223372036854775807|-9223372036854775807 - 1|4611686018427387904*s0";

/// Replaces one word by another of its kind. Few changes of single bytes get past the grammar.
std::string replaceWord(llvm::StringRef text, std::minstd_rand &random) {
  std::vector<llvm::StringRef> words, choices;
  auto inWord = [](char c) { return llvm::isAlnum(c) || c == '_' || c == '%'; };
  for (llvm::StringRef rest = text; !(rest = rest.drop_until(inWord)).empty();
       rest = rest.substr(words.back().size()))
    words.push_back(rest.take_while(inWord));
  if (words.empty()) return text.str();

  const llvm::StringRef word = words[random() % words.size()];
  if (word.starts_with("%"))
    llvm::copy_if(words, std::back_inserter(choices), [](auto other) { return other[0] == '%'; });
  else if (parseOp(word))
    for (const OpInfo &row : allOps()) choices.push_back(row.name);
  else if (parseDType(word))
    choices = {"bool", "i8", "i64", "u64", "f16", "f32", "f64"};
  else
    llvm::append_range(choices, llvm::split(kSizes, '|'));
  return text.str().replace(word.begin() - text.begin(), word.size(),
                            choices[random() % choices.size()].str());
}

} // namespace

extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  (fuzzesCache() ? fuzzCacheEntry : fuzzText)({data, size});
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(char *data, size_t size, size_t capacity, unsigned seed) {
  std::minstd_rand random(seed);
  if (fuzzesCache() || random() % 4 == 0) return LLVMFuzzerMutate(data, size, capacity);
  return replaceWord({data, size}, random).copy(data, capacity);
}

} // namespace sot::graph::test
