#include "tests/fibers/ptx.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <unordered_map>

namespace sot::fibers {
namespace {

using Words = std::vector<std::string>;

Words split(std::string_view text, const char *separators) {
  Words words;
  for (size_t at = 0; (at = text.find_first_not_of(separators, at)) != std::string::npos;)
    at += words.emplace_back(text.substr(at, text.find_first_of(separators, at) - at)).size();
  return words;
}

std::optional<Type> typeCalled(const std::string &word) {
  if (word == "pred") return Type{Type::Unsigned, 1};
  if (word == "bf16") return Type{Type::Bfloat, 16};
  if (word.size() < 2 || !std::strchr("busf", word[0]) ||
      word.find_first_not_of("0123456789", 1) != std::string::npos)
    return std::nullopt;
  return Type{word[0] == 'f'   ? Type::Float
              : word[0] == 's' ? Type::Signed
                               : Type::Unsigned,
              static_cast<uint8_t>(std::stoi(word.substr(1)))};
}

class Parser {
public:
  Module run(std::string text) && {
    for (size_t at = 0; (at = text.find("//", at)) != std::string::npos;)
      for (; at < text.size() && text[at] != '\n'; ++at) text[at] = ' ';
    for (const std::string &statement : split(text, ";")) try {
        read(statement);
      } catch (const std::logic_error &error) {
        throw Fault(Fault::InvalidPtx, error.what() + (" in: " + statement));
      }
    resolveBranches();
    return std::move(module_);
  }

private:
  void read(std::string_view statement) {
    if (const size_t entry = statement.find(".entry"); entry != std::string::npos) {
      const size_t body = statement.find('{', entry);
      beginKernel(split(statement.substr(entry, body - entry), " \t\n,()"));
      statement.remove_prefix(body);
    }
    Words words = split(statement, " \t\n,{}[]()=");
    for (; !words.empty() && words[0].back() == ':'; words.erase(words.begin()))
      labels_[words[0].substr(0, words[0].size() - 1)] = kernel_->code.size();
    if (words.empty()) return;
    if (words[0][0] == '.') return declare(words);
    const bool hasList = statement.find('{', statement.find(words[0])) != std::string::npos;
    const bool listIsFirst = hasList && statement.rfind('{') < statement.find(',');
    decode(words, hasList, listIsFirst);
  }

  void beginKernel(const Words &words) {
    resolveBranches();
    kernel_ = &module_.kernels[words[1]];
    kernel_->name = words[1];
    registers_ = {{"%tid.x", Kernel::kThread}, {"%ctaid.x", Kernel::kBlock}};
    for (size_t at = 0; at < words.size(); ++at) {
      if (words[at] == ".maxntid") kernel_->maxThreads = std::stoul(words.at(at + 1));
      if (words[at].starts_with(kernel_->name + "_param_"))
        addresses_[words[at]] = sizeof(uint64_t) * kernel_->parameters++;
    }
  }

  void resolveBranches() {
    for (const auto &[position, label] : branches_)
      kernel_->code[position].offset = labels_.at(label);
    branches_.clear();
  }

  /// As in ".global .align 8 .b8 name[2] = {1, 2}". A kernel has at most one shared array.
  void declare(const Words &words) {
    const auto space = std::ranges::find_if(words, [](const std::string &word) {
      return word == ".global" || word == ".shared" || word == ".local";
    });
    if (space == words.end()) return;
    if (*space == ".local") throw std::invalid_argument("local memory");
    const Words rest(space + 3, words.end());
    const size_t size = typeCalled(rest.at(0).substr(1)).value_or(Type()).bits / 8;
    const size_t bytes = size * std::stoul(rest.at(2));
    if (*space == ".shared") {
      sharedBytes_[rest[1]] = bytes;
      addresses_[rest[1]] = 0;
      return;
    }
    auto *data = reinterpret_cast<char *>(module_.data.emplace_back(bytes / 8 + 1).data());
    for (size_t at = 3; at < rest.size(); ++at) {
      const uint64_t value = std::stoull(rest[at]);
      std::memcpy(data + (at - 3) * size, &value, size);
    }
    addresses_[rest[1]] = reinterpret_cast<uintptr_t>(data);
  }

  uint32_t registerFor(const std::string &word) {
    const auto [entry, isNew] = registers_.try_emplace(word, kernel_->registers.size());
    if (!isNew) return entry->second;
    uint64_t value = 0xbad0'bad0'bad0'bad0;
    if (sharedBytes_.contains(word)) kernel_->sharedBytes = sharedBytes_[word];
    if (addresses_.contains(word))
      value = addresses_[word];
    else if (word.starts_with("0f") || word.starts_with("0d"))
      value = std::stoull(word.substr(2), nullptr, 16);
    else if (word[0] == '-' || std::isdigit(word[0]) != 0)
      value = std::stoull(word, nullptr, 0);
    else if (word.find('.') != std::string::npos)
      throw std::invalid_argument("an unknown register");
    kernel_->registers.push_back(value);
    return entry->second;
  }

  void decode(Words words, bool hasList, bool listIsFirst) {
    Instruction instruction;
    if (words[0][0] == '@') {
      instruction.skipsOn = words[0][1] == '!';
      instruction.guard = registerFor(words[0].substr(instruction.skipsOn ? 2 : 1));
      words.erase(words.begin());
    }
    std::string name;
    for (const std::string &part : split(words[0], ".")) {
      if (const auto type = typeCalled(part)) {
        if (instruction.result.bits == 0) instruction.result = *type;
        instruction.type = *type;
      } else if (part == "v2" || part == "v4") {
        instruction.count = part[1] - '0';
      } else if (part != "uni") {
        name += (name.empty() ? "" : ".") + part;
      }
    }
    words.erase(words.begin());
    // These are the arguments of the one function that kernels call.
    if (name == "st.param") return;
    if (name == "mov" && hasList) {
      instruction.kind = listIsFirst ? Instruction::Unpack : Instruction::Pack;
      instruction.count = words.size() - 1;
      if (!listIsFirst) std::rotate(words.begin(), words.begin() + 1, words.end());
    } else if (name.starts_with("ld") || name.starts_with("st")) {
      decodeAccess(instruction, name, words);
    } else if (!decodeControl(instruction, name, words)) {
      chooseArithmetic(instruction, name);
    }
    if (words.size() > std::size(instruction.registers))
      throw std::invalid_argument("too many operands");
    std::ranges::transform(words, instruction.registers,
                           [&](auto &word) { return registerFor(word); });
    kernel_->code.push_back(instruction);
  }

  /// Leaves the address last among the operands.
  static void decodeAccess(Instruction &instruction, const std::string &name, Words &words) {
    const std::map<std::string, Instruction::Space> spaces = {{"", Instruction::Global},
                                                              {".global", Instruction::Global},
                                                              {".global.nc", Instruction::Global},
                                                              {".shared", Instruction::Shared},
                                                              {".param", Instruction::Parameter}};
    instruction.kind = name[0] == 'l' ? Instruction::Load : Instruction::Store;
    instruction.space = spaces.at(name.substr(2));
    if (instruction.kind == Instruction::Store)
      std::rotate(words.begin(), words.begin() + 1, words.end());
    const Words parts = split(words.back(), "+");
    words.back() = parts[0];
    if (parts.size() > 1) instruction.offset = std::stoll(parts[1]);
  }

  bool decodeControl(Instruction &instruction, const std::string &name, Words &words) {
    if (name == "shfl.sync.bfly" && words.at(3) == "31" && words.at(4) == "-1") {
      instruction.kind = Instruction::Shuffle;
      return true;
    }
    if (name == "bra") {
      instruction.kind = Instruction::Branch;
      branches_.emplace_back(kernel_->code.size(), words.at(0));
    } else if (name == "bar.sync" && words == Words{"0"}) {
      instruction.kind = Instruction::Barrier;
    } else if (name == "call" && words.at(0) == "__assertfail") {
      instruction.kind = Instruction::Assert;
    } else if (name == "ret") {
      instruction.kind = Instruction::Return;
    } else {
      return false;
    }
    words.clear();
    return true;
  }

  Module module_;
  Kernel *kernel_ = nullptr;
  std::unordered_map<std::string, uint32_t> registers_;
  std::unordered_map<std::string, uint64_t> addresses_, sharedBytes_;
  std::unordered_map<std::string, int64_t> labels_;
  std::vector<std::pair<size_t, std::string>> branches_;
};

} // namespace

Module parse(const std::string &ptx) { return Parser().run(ptx); }

} // namespace sot::fibers
