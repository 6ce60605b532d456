#include "opcode/loops/runtime/sharing.h"

#include "graph/runtime/float_flags.h"
#include "graph/runtime/threads.h"
#include "opcode/loops/runtime/entry_points.h"
#include "opcode/loops/runtime/view.h"

#include <atomic>
#include <chrono>

namespace sot::loops {

namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

/// Python's other threads and its signal handlers wait for the end of a batch.
constexpr Seconds usualBatch = 2ms, longestBatch = 50ms, leastSharedWork = 100us;
constexpr int64_t chunksPerThread = 4, mostBackupBytes = 16 << 20;

class Sharing;

struct Chunk {
  Sharing *owner = nullptr;
  int64_t first = 0, end = 0;
  std::vector<Cell> cells;
  /// What its parts of the written arrays held before.
  std::vector<char> backup;
  /// -1 until it has run.
  int exit = -1;
  int64_t fuel = 0;
  Seconds backupTime{}, workTime{};
};

class Sharing {
public:
  Sharing(Run &run, ThreadChoice choice)
      : run(run), code(run.code), choice(choice), counter(code.inputs[code.counterInput]),
        next(run.cell(counter.home).words[RangeStart]),
        stop(run.cell(counter.home).words[RangeStop]), addresses(code.addresses) {
    std::ranges::replace(addresses, reinterpret_cast<const void *>(pollRun),
                         reinterpret_cast<const void *>(pollChunk));
  }

  std::optional<int> share() {
    // A negative index would lead into another iteration's part.
    if (next < 0 || stop <= next || !findArrays()) return std::nullopt;
    // The first batches are timed, on this thread alone.
    for (int64_t count = 1, threads = 1; next < stop;) {
      if (!runBatch(std::min(count, stop - next), static_cast<int>(threads))) {
        ++run.setbacks;
        break;
      }
      if (const int exit = chunks.back().exit; run.poll(exit) < 0) return exit;
      const Seconds work = sum(&Chunk::workTime), each = work / (next - chunks.front().first);
      if (!choice.isForced && threads == 1 && work < leastSharedWork / 8) {
        count *= 4;
      } else if (choice.isForced ||
                 (each * (stop - next) > leastSharedWork && 4 * sum(&Chunk::backupTime) < work)) {
        threads = choice.count();
        count = choice.isForced ? 2 * chunksPerThread
                                : threads * std::max<int64_t>(std::llround(usualBatch / each), 1);
      } else {
        break;
      }
      count = std::min(count, mostBackupBytes / bytesPerIteration);
    }
    return std::nullopt;
  }

private:
  /// False if a written one may share memory with another, or with itself.
  bool findArrays() {
    auto viewOf = [&](const AccessedArray &array) {
      return View(run, {-1 - array.input, code.inputs[array.input].type});
    };
    for (const AccessedArray &array : code.accessedArrays) {
      if (array.ownAxis < 0) continue;
      const auto &[view, axis] = written.emplace_back(viewOf(array), array.ownAxis);
      if (view.count() == 0 || !view.isPlainTarget() ||
          llvm::any_of(code.accessedArrays, [&, &view = view](const AccessedArray &other) {
            return &other != &array && view.meets(viewOf(other));
          }))
        return false;
      bytesPerIteration += view.count() / view.sizes[axis] * bytesOf(view.number);
    }
    return bytesPerIteration * chunksPerThread <= mostBackupBytes;
  }

  Seconds sum(Seconds Chunk::*time) const {
    Seconds total{};
    for (const Chunk &chunk : chunks) total += chunk.*time;
    return total;
  }

  /// False if not all iterations have been done.
  bool runBatch(int64_t count, int threads) {
    const int64_t pieces = threads == 1 && !choice.isForced ? 1 : threads * chunksPerThread;
    chunks.resize(std::min(count, pieces));
    for (int64_t done = 0, total = std::ssize(chunks); done < total; ++done)
      prepare(chunks[done], next + count * done / total, next + count * (done + 1) / total);
    deadline = Clock::now() + std::chrono::duration_cast<Clock::duration>(longestBatch);
    firstUnfinished = stop;
    std::atomic<size_t> claimed = 0;
    const graph::FloatMode mode = graph::floatMode();
    graph::runOnPool(threads, [&](int) {
      graph::setFloatMode(mode);
      for (size_t index = claimed++; index < chunks.size(); index = claimed++) {
        Chunk &chunk = choice.isForced ? chunks.rbegin()[index] : chunks[index];
        if (chunk.first < firstUnfinished) runChunk(chunk);
      }
    });
    for (Chunk &chunk : chunks)
      if (chunk.first < firstUnfinished)
        adopt(chunk, threads);
      else if (chunk.exit >= 0)
        forEachPart(chunk, [](const View &part, const View &copy) { copyElements(copy, part); });
    return firstUnfinished == stop;
  }

  Cell &cellOf(Chunk &chunk, int index) const { return chunk.cells[code.inputs.size() + index]; }

  void prepare(Chunk &chunk, int64_t first, int64_t end) {
    chunk.owner = this, chunk.first = first, chunk.end = end, chunk.exit = -1, chunk.fuel = 0;
    chunk.backup.resize((end - first) * bytesPerIteration);
    const Cell *begin = &run.cell(-static_cast<int>(code.inputs.size()));
    chunk.cells.assign(begin, begin + code.inputs.size() + counter.home + 1);
    chunk.cells.resize(code.inputs.size() + code.cellCount);
    // No variable is live, and this shows which ones the chunk assigns.
    for (int index = 0; index < counter.home; ++index) cellOf(chunk, index).tag = keptTag;
    for (const int index : {counter.home, -1 - code.counterInput}) {
      cellOf(chunk, index).words[RangeStart] = first;
      cellOf(chunk, index).words[RangeStop] = end;
    }
  }

  void forEachPart(Chunk &chunk, void (*visit)(const View &part, const View &copy)) const {
    char *space = chunk.backup.data();
    for (auto [part, axis] : written) {
      part.sizes[axis] = std::min(chunk.end, part.sizes[axis]) - chunk.first;
      if (part.sizes[axis] <= 0) continue;
      part.data += chunk.first * part.strides[axis];
      visit(part, View(space, part.number, part.rank, part.sizes));
      space += part.count() * bytesOf(part.number);
    }
  }

  void runChunk(Chunk &chunk) {
    const Clock::time_point start = Clock::now();
    forEachPart(chunk, copyElements);
    const Clock::time_point saved = Clock::now();
    const Code::Ending ending = code.run(&cellOf(chunk, 0), &chunk, addresses.data());
    chunk.backupTime = saved - start, chunk.workTime = Clock::now() - saved;
    chunk.exit = ending.exit;
    chunk.fuel += ending.fuel;
    const ExitPoint &exit = code.exits[chunk.exit];
    if (exit.isOrderly && exit.levels.size() == 1 && exit.levels[0].state.index == code.head &&
        cellOf(chunk, counter.home).words[RangeStart] == chunk.end)
      return;
    int64_t known = firstUnfinished;
    while (chunk.first < known && !firstUnfinished.compare_exchange_weak(known, chunk.first)) {
    }
  }

  /// A chunk may never end if an earlier one would have left the loop.
  static int64_t pollChunk(Chunk *chunk, int64_t exit) noexcept {
    chunk->fuel += fullFuel;
    const Sharing &all = *chunk->owner;
    return all.firstUnfinished < chunk->first || Clock::now() > all.deadline
               ? Run::leaveBy(static_cast<int>(exit))
               : 0;
  }

  void adopt(Chunk &chunk, int threads) {
    // Each chunk numbers its views from one.
    constexpr int bitsOfSerial = 32;
    ++adopted;
    for (int index = 0; index < counter.home; ++index) {
      if (cellOf(chunk, index).tag == keptTag) continue;
      Cell &cell = run.cell(index) = cellOf(chunk, index);
      for (const Field &field : code.types[cell.tag]->fields)
        if (int64_t &word = cell.words[field.offset / sizeof(int64_t)];
            field.role == Field::Serial && word > 0)
          word += adopted << bitsOfSerial;
    }
    next = chunk.end;
    Cell &input = run.cell(-1 - code.counterInput);
    input.words[RangeStart] = run.cell(counter.home).words[RangeStart] = next;
    // The frame's iterator no longer stands for it.
    input.tag = keptTag;
    run.spend(chunk.fuel);
    if (threads > 1) run.outcome.sharedIterations += chunk.end - chunk.first;
  }

  Run &run;
  const Code &code;
  ThreadChoice choice;
  const Input &counter;
  int64_t next, stop;
  std::vector<const void *> addresses;
  llvm::SmallVector<std::pair<View, int>, 2> written;
  int64_t bytesPerIteration = 1, adopted = 0;
  std::vector<Chunk> chunks;
  Clock::time_point deadline;
  std::atomic<int64_t> firstUnfinished = 0;
};

} // namespace

std::optional<int> shareIterations(Run &run, ThreadChoice threads) {
  constexpr int mostSetbacks = 2;
  if (!threads.isForced && (run.setbacks >= mostSetbacks || threads.count() == 1))
    return std::nullopt;
  try {
    return Sharing(run, threads).share();
  } catch (const std::bad_alloc &) {
    // It allocates only between batches.
    return std::nullopt;
  }
}

} // namespace sot::loops
