// The text form of a Module has one operation a line, and indents a block by two spaces:
//
//   hints {5}
//   assume s0 - 1 >= 0
//
//   func @total(%0: f64[], %1: f64[])
//     %2: f64 = constant 0.0
//     for i0 < s0 carry %3 = %2
//       %4: f64 = load %0[i0]                      (with an index: load %0[i0] + %9*s1)
//       %5: bool = lt %4, %2
//       if %5
//         %6: f64 = neg %4
//         store %0[i0] = %6
//       %7: f64 = add %3, %4
//       yield %7
//     store %1[0] = %3
//
//   func @main()
//     %0: f64[s0] = input 0
//     %1: f64[1] = output 0
//     call @total(%0, %1)                          (with an offset: %0[2*s0])
//
// The other control:
//
//   parallel i0 < s0 shared vector 8x2     while carry %1 = %0      if %0 gives %1: f32
//     ...                                    ...                      ...
//     %3: f32 = reduce_sum %2              do %2                      yield %2
//                                            ...                    else
//   on failure                               yield %3                 yield %3
//     call @undo(%0, %2)
//
//   library matmul(%2[0] [4, 8] [8, 1], ...) [1] work 64 scratch 0 then @finish(%2[0] [] [8, 1])
//
// Control that does not nest, and memory that is known by its address:
//
//   %1: i64[1] = variable                  label 0
//   %3: f64[] = address %0, %2             %6: i64 = add %4, %5 or jump 1
//   %8: f64 = invoke %0, %7                jump 0 if %9 rarely
//   bind s0 = %6                           exit 1 (%6, %8)
//
// A counter is numbered by the depth of its loop.

#include "graph/ir/literal.h"
#include "graph/module/module.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

namespace sot::graph {
namespace {

class FunctionPrinter {
public:
  FunctionPrinter(const Function &function, llvm::ArrayRef<Function> others)
      : function_(function), others_(others), numbers_(function.operations.size()),
        depths_(function.blocks.size()) {}

  /// All that follows the name.
  std::string run() && {
    line(0, "({})", joined(function_.parameters, [&](ValueId id) { return define(id); }));
    printBlock(0, 2, 0);
    return std::move(text_);
  }

private:
  template <typename... Values>
  void line(size_t indent, fmt::format_string<Values...> format, Values &&...values) {
    text_.append(indent, ' ');
    fmt::format_to(std::back_inserter(text_), format, std::forward<Values>(values)...);
    text_ += '\n';
  }

  template <typename Range, typename Show>
  static std::string joined(const Range &range, Show show) {
    std::string text;
    for (const auto &item : range) text += (text.empty() ? "" : ", ") + show(item);
    return text;
  }

  std::string name(ValueId id) const { return "%" + std::to_string(numbers_[id]); }
  std::string names(llvm::ArrayRef<ValueId> ids) const {
    return joined(ids, [&](ValueId id) { return name(id); });
  }
  std::string newName(ValueId id) {
    numbers_[id] = nextNumber_++;
    return name(id);
  }

  std::string define(ValueId id) {
    const Operation &value = function_[id];
    const std::string text = newName(id) + ": " + dtypeName(value.dtype).str();
    if (value.kind <= Operation::Address) return text + "[]";
    return value.isBuffer() ? text + "[" + value.size.str() + "]" : text;
  }

  static std::string factor(const Dim &value) {
    return value.isConstant() || value.asSymbol() ? value.str() : "(" + value.str() + ")";
  }

  std::string show(const Affine &affine) const {
    std::string text;
    for (const Affine::Term &term : affine.terms) {
      text += (text.empty() ? "i" : " + i") + std::to_string(depths_[term.var]);
      if (term.coefficient != 1) text += "*" + factor(term.coefficient);
    }
    if (text.empty()) return affine.offset.str();
    return affine.offset == 0 ? text : text + " + " + affine.offset.str();
  }

  std::string element(const Operation &access) const {
    std::string text = name(access.buffer) + "[" + show(access.address) + "]";
    if (access.operands.size() < (access.kind == Operation::Store ? 2 : 1)) return text;
    return text + " + " + name(access.operands.back()) + "*" + factor(access.size);
  }

  std::string valueText(const Operation &value) const {
    switch (value.kind) {
    case Operation::Address: return "address " + names(value.operands);
    case Operation::Variable: return "variable";
    case Operation::Invoke: return "invoke " + names(value.operands);
    case Operation::Exact:
      return fmt::format("{} {} or jump {}", info(value.op).name.str(), names(value.operands),
                         value.literal);
    case Operation::Input: return fmt::format("input {}", value.literal);
    case Operation::Output: return fmt::format("output {}", value.literal);
    case Operation::Scalar: return fmt::format("scalar {}", value.literal);
    case Operation::Local:
      return value.address.offset == 0 ? "local" : "local at " + value.address.offset.str();
    case Operation::Index: return "index " + show(value.address);
    case Operation::Load:
      return "load " + element(value) + (value.isTransposed ? " transposed" : "");
    case Operation::Constant:
      // A kernel's text is its key, so it must tell one NaN from another.
      if (isFloat(value.dtype) && std::isnan(literalAsFloat(value.literal)))
        return fmt::format("constant bits {}", value.literal);
      return "constant " + literalText(value.dtype, value.literal);
    default: return info(value.op).name.str() + " " + names(value.operands);
    }
  }

  std::string argumentsText(llvm::ArrayRef<Call::Argument> arguments, bool hasLayouts) const {
    return joined(arguments, [&](const Call::Argument &argument) {
      std::string text = name(argument.value);
      if (!function_[argument.value].isBuffer()) return text;
      if (hasLayouts || argument.offset != 0) text += "[" + argument.offset.str() + "]";
      return hasLayouts ? text + " " + str(argument.shape) + " " + str(argument.strides) : text;
    });
  }

  std::string callText(const Call &call) const {
    const std::string arguments = argumentsText(call.arguments, !call.callee);
    if (call.callee) return fmt::format("call @{}({})", others_[*call.callee].name, arguments);
    std::string text =
        fmt::format("library {}({}) {} work {} scratch {}", call.library, arguments,
                    str(call.attributes), call.work.str(), call.extraScratchFloats.str());
    if (!call.epilogue) return text;
    return fmt::format("{} then @{}({})", text, others_[*call.epilogue].name,
                       argumentsText(call.epilogueArguments, true));
  }

  std::string effectText(const Operation &effect) const {
    switch (effect.kind) {
    case Operation::Store: return "store " + element(effect) + " = " + name(effect.operands[0]);
    case Operation::Prefetch: return "prefetch " + element(effect);
    case Operation::Check: return "check " + names(effect.operands);
    case Operation::Keep: return "keep " + names(effect.operands);
    case Operation::Call: return callText(function_.calls[effect.literal]);
    case Operation::Bind:
      return fmt::format("bind s{} = {}", effect.literal, names(effect.operands));
    case Operation::Label: return fmt::format("label {}", effect.literal);
    case Operation::Jump:
      return fmt::format("jump {}{}{}{}", effect.literal, effect.operands.empty() ? "" : " if ",
                         names(effect.operands), effect.isRare ? " rarely" : "");
    default: return fmt::format("exit {} ({})", effect.literal, names(effect.operands));
    }
  }

  std::string header(const Operation &control, unsigned depth) {
    const Block &block = function_.blocks[control.block];
    if (control.kind == Operation::OnFailure) return "on failure";
    if (control.kind == Operation::If)
      return "if " + names(control.operands) + (block.results.empty() ? "" : " gives ") +
             joined(block.results, [&](ValueId id) { return define(id); });
    std::string text = "while";
    if (control.kind != Operation::While)
      text = fmt::format("{} i{} < {}", block.isParallel ? "parallel" : "for", depth,
                         block.extent.str());
    if (!block.isParallel)
      return text + (block.results.empty() ? "" : " carry ") +
             joined(block.results, [&](ValueId id) {
               return newName(id) + " = " + name(function_[id].operands[0]);
             });
    const Schedule &schedule = block.schedule;
    if (schedule.isShared) text += " shared";
    if (schedule.isSearch) text += " search";
    if (schedule.tile != 0) text += fmt::format(" tile {}", schedule.tile);
    if (schedule.lanes > 1) text += fmt::format(" vector {}x{}", schedule.lanes, schedule.unroll);
    return text;
  }

  void printControl(const Operation &control, size_t indent, unsigned depth) {
    const Block &block = function_.blocks[control.block];
    auto yield = [&](size_t operand) {
      if (block.results.empty()) return;
      line(indent + 2, "yield {}", joined(block.results, [&](ValueId id) {
             return name(function_[id].operands[operand]);
           }));
    };
    line(indent, "{}", header(control, depth));
    const bool counts = control.kind == Operation::Parallel || control.kind == Operation::For;
    depths_[control.block] = depth;
    printBlock(control.block, indent + 2, depth + (counts ? 1 : 0));
    if (control.kind == Operation::Parallel) {
      for (ValueId id : block.results)
        line(indent + 2, "{} = {}", define(id), valueText(function_[id]));
      return;
    }
    if (control.kind == Operation::If) {
      yield(0);
      if (block.results.empty() && function_.blocks[control.block + 1].operations.empty()) return;
      line(indent, "else");
    }
    if (control.kind == Operation::While) line(indent, "do {}", names(control.operands));
    if (control.blockCount() == 2) printBlock(control.block + 1, indent + 2, depth);
    yield(1);
  }

  void printBlock(BlockId block, size_t indent, unsigned depth) {
    for (ValueId id : function_.blocks[block].operations) {
      const Operation &operation = function_[id];
      if (operation.hasValue())
        line(indent, "{} = {}", define(id), valueText(operation));
      else if (operation.isEffect())
        line(indent, "{}", effectText(operation));
      else
        printControl(operation, indent, depth);
    }
  }

  const Function &function_;
  llvm::ArrayRef<Function> others_;
  std::vector<unsigned> numbers_, depths_;
  unsigned nextNumber_ = 0;
  std::string text_;
};

} // namespace

std::string printBody(const Function &function) { return FunctionPrinter(function, {}).run(); }

std::string print(const Module &module) {
  std::string text;
  if (!module.hints.empty()) text += fmt::format("hints {{{}}}\n", fmt::join(module.hints, ", "));
  for (const Condition &condition : module.conditions) text += "assume " + condition.str() + "\n";
  for (const Function &function : module.functions)
    text += fmt::format("{}func @{}{}", text.empty() ? "" : "\n", function.name,
                        FunctionPrinter(function, module.functions).run());
  return text;
}

} // namespace sot::graph
