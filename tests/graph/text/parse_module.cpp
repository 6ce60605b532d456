// Reads the text that graph/module/printer.cpp describes.

#include "tests/graph/text/parse.h"
#include "tests/graph/text/scanner.h"

#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>

#include <bit>

namespace sot::graph::test {
namespace {

class ModuleParser : Scanner {
public:
  using Scanner::Scanner;

  Module run() && {
    readAll([&] { topLevel(); });
    verify(module_);
    return std::move(module_);
  }

private:
  void topLevel() {
    if (indent_ != 0) fail("less indentation");
    if (accept("hints")) {
      expect("{");
      list("}", [&] { module_.hints.push_back(integer()); });
    } else if (accept("assume")) {
      const Dim value = sum();
      const auto relation = accept("==")   ? Condition::Zero
                            : accept("!=") ? Condition::NonZero
                                           : (expect(">="), Condition::NonNegative);
      expect("0");
      module_.conditions.push_back({value, relation});
    } else {
      return function();
    }
    advance();
  }

  void function() {
    expect("func @");
    function_ = {word().str()};
    names_.clear();
    expect("(");
    list(")", [&] {
      const auto [name, dtype] = declaration();
      const auto kind = accept("[]") ? Operation::BufferParameter : Operation::ScalarParameter;
      function_.parameters.push_back(bind(name, function_.add({kind, dtype})));
    });
    advance();
    block(0, 2);
    module_.functions.push_back(std::move(function_));
  }

  unsigned count(int64_t most) {
    const int64_t number = integer();
    if (number < 0 || number > most) fail(fmt::format("a number from 0 to {}", most));
    return number;
  }

  Dim coefficient() {
    if (!accept("(")) return product();
    const Dim value = sum();
    expect(")");
    return value;
  }

  Affine affine() {
    Affine result;
    do {
      if (!accept("i")) {
        result.offset = sum();
        break;
      }
      const int64_t depth = integer();
      if (depth < 0 || depth >= std::ssize(counters_)) fail("the counter of a loop around it");
      result.add(counters_[depth], accept("*") ? coefficient() : 1);
    } while (accept("+"));
    return result;
  }

  Affine subscript() {
    expect("[");
    Affine result = affine();
    expect("]");
    return result;
  }

  Operation access(Operation::Kind kind) {
    Operation operation{kind};
    operation.buffer = value();
    operation.dtype = function_[operation.buffer].dtype;
    operation.address = subscript();
    if (accept("+")) {
      operation.operands = {value()};
      expect("*");
      operation.size = coefficient();
    }
    return operation;
  }

  Operation valueOperation(DType dtype) {
    if (accept("load ")) {
      Operation load = access(Operation::Load);
      load.dtype = dtype;
      load.isTransposed = accept("transposed");
      return load;
    }
    if (accept("index ")) return {.kind = Operation::Index, .dtype = dtype, .address = affine()};
    if (accept("scalar "))
      return {.kind = Operation::Scalar, .dtype = dtype, .literal = count(INT32_MAX)};
    if (accept("constant bits "))
      return {.kind = Operation::Constant, .dtype = dtype, .literal = integer()};
    if (accept("constant "))
      return {.kind = Operation::Constant, .dtype = dtype, .literal = literal(dtype)};
    if (accept("invoke ")) return {.kind = Operation::Invoke, .dtype = dtype, .operands = values()};
    const Op op = known(parseOp(word()), "an operation");
    const auto operands = values();
    if (accept("or jump")) return {Operation::Exact, dtype, op, operands, count(INT32_MAX)};
    return {info(op).is(OpInfo::Reduces) ? Operation::Reduce : Operation::Apply, dtype, op,
            operands};
  }

  Operation bufferOperation(DType dtype) {
    if (accept("] = address"))
      return {.kind = Operation::Address, .dtype = dtype, .operands = values()};
    if (accept("1] = variable")) return {.kind = Operation::Variable, .dtype = dtype, .size = 1};
    Operation buffer{.kind = Operation::Local, .dtype = dtype, .size = sum()};
    expect("]");
    expect("=");
    if (accept("local")) {
      if (accept("at")) buffer.address.offset = sum();
      return buffer;
    }
    buffer.kind = accept("input") ? Operation::Input : (expect("output"), Operation::Output);
    buffer.literal = count(INT32_MAX);
    return buffer;
  }

  void definition(BlockId block) {
    const auto [name, dtype] = declaration();
    Operation operation =
        accept("[") ? bufferOperation(dtype) : (expect("="), valueOperation(dtype));
    if (operation.kind != Operation::Reduce) {
      bind(name, function_.append(block, std::move(operation)));
      return;
    }
    if (!function_.blocks[block].isParallel) fail("a parallel loop around a reduction");
    function_.blocks[block].results.push_back(bind(name, function_.add(std::move(operation))));
  }

  uint32_t callee() {
    expect("@");
    const llvm::StringRef name = word();
    for (auto [number, function] : llvm::enumerate(module_.functions))
      if (function.name == name) return number;
    fail("a function that is defined above");
  }

  std::vector<Call::Argument> arguments() {
    std::vector<Call::Argument> result;
    expect("(");
    list(")", [&] {
      Call::Argument &argument = result.emplace_back(Call::Argument{value()});
      if (rest_.starts_with("[")) argument.offset = subscript().offset;
      if (!rest_.starts_with("[")) return;
      argument.shape = dims();
      argument.strides = dims();
    });
    return result;
  }

  Call libraryCall() {
    Call call;
    call.library = word().str();
    call.arguments = arguments();
    call.attributes = dims();
    expect("work");
    call.work = sum();
    expect("scratch");
    call.extraScratchFloats = sum();
    if (!accept("then")) return call;
    call.epilogue = callee();
    call.epilogueArguments = arguments();
    return call;
  }

  Operation effect() {
    if (accept("check")) return {.kind = Operation::Check, .operands = {value()}};
    if (accept("keep")) return {.kind = Operation::Keep, .operands = {value()}};
    if (accept("prefetch")) return access(Operation::Prefetch);
    if (accept("store")) {
      Operation store = access(Operation::Store);
      expect("=");
      store.operands.insert(store.operands.begin(), value());
      return store;
    }
    if (accept("bind s")) {
      const int64_t symbol = count(INT16_MAX);
      expect("=");
      return {.kind = Operation::Bind, .operands = {value()}, .literal = symbol};
    }
    if (accept("label")) return {.kind = Operation::Label, .literal = count(INT32_MAX)};
    if (accept("jump")) {
      Operation jump{.kind = Operation::Jump, .literal = count(INT32_MAX)};
      if (accept("if")) jump.operands = {value()};
      jump.isRare = accept("rarely");
      return jump;
    }
    if (accept("exit")) {
      Operation exit{.kind = Operation::Exit, .literal = integer()};
      expect("(");
      list(")", [&] { exit.operands.push_back(value()); });
      return exit;
    }
    if (accept("call"))
      function_.calls.push_back({callee(), arguments()});
    else if (accept("library"))
      function_.calls.push_back(libraryCall());
    else
      fail("an operation");
    return {.kind = Operation::Call, .literal = std::ssize(function_.calls) - 1};
  }

  void schedule(Schedule &schedule) {
    constexpr int64_t kMost = 1024;
    schedule.isShared = accept("shared");
    schedule.isSearch = accept("search");
    if (accept("tile")) schedule.tile = count(kMost);
    if (!accept("vector")) return;
    schedule.lanes = count(kMost);
    expect("x");
    schedule.unroll = count(kMost);
    if (!std::has_single_bit(schedule.width())) fail("powers of two");
  }

  void header(Operation &control, Block &first) {
    if (control.kind == Operation::If) control.operands = {value()};
    if (control.kind == Operation::Parallel || control.kind == Operation::For) {
      expect(fmt::format("i{} <", counters_.size()));
      counters_.push_back(control.block);
      first.extent = sum();
      first.isParallel = control.kind == Operation::Parallel;
    }
    if (first.isParallel) return schedule(first.schedule);
    const bool branches = control.kind == Operation::If;
    for (bool more = accept(branches ? "gives" : "carry"); more; more = accept(",")) {
      Operation carry{Operation::Carry};
      llvm::StringRef name;
      if (branches) {
        std::tie(name, carry.dtype) = declaration();
      } else {
        name = valueName();
        expect("=");
        carry.operands = {value()};
        carry.dtype = function_[carry.operands[0]].dtype;
      }
      first.results.push_back(bind(name, function_.add(std::move(carry))));
    }
  }

  void yield(const Block &first, size_t indent) {
    if (first.isParallel || first.results.empty()) return;
    if (indent_ != indent) fail("'yield'");
    expect("yield");
    const auto ids = values();
    if (ids.size() != first.results.size()) fail("a value for each result");
    for (auto [result, id] : llvm::zip(first.results, ids))
      function_.operations[result].operands.push_back(id);
    advance();
  }

  void control(Operation::Kind kind, BlockId parent, size_t indent) {
    constexpr size_t kMaxIndent = 512;
    if (indent > kMaxIndent) fail("less nesting");
    Operation operation{.kind = kind, .block = static_cast<BlockId>(function_.blocks.size())};
    function_.blocks.resize(operation.block + operation.blockCount());
    Block &first = function_.blocks[operation.block];
    header(operation, first);
    advance();
    block(operation.block, indent + 2);
    if (kind == Operation::If) yield(first, indent + 2);
    if (kind == Operation::While) {
      if (indent_ != indent) fail("'do'");
      expect("do");
      operation.operands = {value()};
    }
    if (kind == Operation::While ||
        (kind == Operation::If && indent_ == indent && accept("else"))) {
      advance();
      block(operation.block + 1, indent + 2);
    }
    yield(first, indent + 2);
    llvm::erase(counters_, operation.block);
    function_.append(parent, std::move(operation));
  }

  void block(BlockId id, size_t indent) {
    constexpr std::pair<const char *, Operation::Kind> kControl[] = {
        {"parallel", Operation::Parallel},
        {"for", Operation::For},
        {"while", Operation::While},
        {"if", Operation::If},
        {"on failure", Operation::OnFailure}};
    while (!isAtEnd_ && indent_ >= indent && !rest_.starts_with("yield")) {
      if (indent_ > indent) fail("less indentation");
      const auto *found =
          llvm::find_if(kControl, [&](const auto &row) { return accept(row.first); });
      if (found != std::end(kControl)) {
        control(found->second, id, indent);
        continue;
      }
      if (rest_.starts_with("%"))
        definition(id);
      else
        function_.append(id, effect());
      advance();
    }
  }

  Module module_;
  Function function_;
  VarList counters_;
};

} // namespace

Module parseModule(llvm::StringRef text) { return ModuleParser(text).run(); }

} // namespace sot::graph::test
