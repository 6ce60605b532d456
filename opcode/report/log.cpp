#include "opcode/report/log.h"

#include "opcode/cpython/fault.h"
#include "opcode/cpython/hook.h"
#include "opcode/native/autograd.h"
#include "opcode/replay/observer.h"
#include "opcode/report/program_text.h"
#include "opcode/segment/miss.h"

#include <fmt/format.h>
#include <llvm/ADT/StringExtras.h>

namespace sot {

namespace {

/// Each level includes those below it.
enum class LogLevel : uint8_t { Events = 1, Cache, Opcodes, Programs };
int64_t logLevel = 0;

bool logs(LogLevel level) { return logLevel >= static_cast<int64_t>(level); }

/// Keeps the pending exception, and drops any of its own.
void write(const std::string &message) {
  const Unobserved unobserved;
  PySys_FormatStderr("[sot] %s\n", llvm::StringRef(message).rtrim().str().c_str());
}

std::string indented(llvm::StringRef block) {
  std::string lines;
  for (llvm::StringRef line : llvm::split(block.rtrim(), '\n')) lines += "\n    " + line.str();
  return lines;
}

std::string placeOf(PyCodeObject *code, int line) {
  return fmt::format("{} ({}:{})", text(code->co_qualname), text(code->co_filename), line);
}

std::string placeOf(const Activation &activation) {
  PyCodeObject *code = activation.frame.code();
  return placeOf(code, std::max(activation.instruction().line, code->co_firstlineno));
}

std::string nameOf(const Segment &segment) {
  return fmt::format("segment {} of {}", segment.serial,
                     placeOf(segment.code, segment.code->co_firstlineno));
}

class Log final : public Observer {
  void met(const Translation &, const Event &event, bool isNews) override {
    if (!isNews && !logs(LogLevel::Cache)) return;
    const SavedError saved;
    const Unobserved unobserved;
    PyObject *describer = SOT_IMPORT("sot._engine", "describe_event");
    if (const Object message = Object::steal(tryCall(describer, {event.toPython().get()})))
      write(text(message));
    else
      dismissError(describer);
  }

  void hit(const Segment &segment) override {
    if (logs(LogLevel::Cache)) write("cache hit: " + nameOf(segment));
  }

  void missed(const Activation &activation) override {
    if (logs(LogLevel::Cache)) write("cache miss: " + placeOf(activation));
  }

  void recordsInstruction(const Activation &activation) override {
    const Instruction &instruction = activation.instruction();
    if (!logs(LogLevel::Opcodes) || !instruction.isResumable()) return;
    const Unobserved unobserved;
    const Object units = own(PyCode_GetCode(activation.frame.code()));
    const auto opcode = static_cast<uint8_t>(PyBytes_AS_STRING(units.get())[2L * instruction.unit]);
    write(fmt::format("opcode {} {}{}in {}", text(itemsOf(SOT_IMPORT("dis", "opname"))[opcode]),
                      instruction.object ? describeObject(instruction.object) : "",
                      instruction.object ? " " : "", placeOf(activation)));
  }

  void recorded(const Segment &segment, const Recorder &, const Activation &) override {
    if (!logs(LogLevel::Cache)) return;
    write(fmt::format("recorded {}, with {} guards:{}", nameOf(segment), segment.guards.size(),
                      indented(describeGuards(segment))));
    if (logs(LogLevel::Programs) && segment.tensorCalls > 0)
      write(
          fmt::format("program of segment {}:{}", segment.serial, indented(programText(segment))));
  }

  void compiledLoop(const Loop &loop, const loops::Code &code) override {
    const std::string place =
        placeOf(reinterpret_cast<PyCodeObject *>(loop.code.get()), loop.first->line);
    if (logs(LogLevel::Cache))
      write("compiled the loop in " + place +
            (logs(LogLevel::Programs) ? ":" + indented(code.machineCode->text) : ""));
  }

  void compiled(const Segment &segment) override {
    if (!logs(LogLevel::Programs)) return;
    for (const Region &region : segment.plan->regions) {
      write(fmt::format("compiled from segment {}:{}", segment.serial,
                        indented(region.code->describe())));
      if (region.backward)
        write("its backward pass:" + indented(region.backward->code->describe()));
    }
  }
};

} // namespace

void setLogLevel(int64_t level) {
  static Log logObserver;
  logLevel = level;
  logObserver.setListening(logs(LogLevel::Events));
}

} // namespace sot
