// What a run does for PyTorch's and Paddle's tensors.
#include "opcode/loops/tensors.h"

#include "opcode/loops/runtime/entry_points.h"
#include "opcode/loops/runtime/run.h"

namespace sot::loops {

void Run::makeTensors(const Site &site) {
  auto forEachUnmade = [&](int firstCell, llvm::function_ref<void(const Type &, int64_t *)> visit) {
    for (int index = firstCell; index < site.endCell; ++index)
      if (Cell &each = cell(index); each.tag != keptTag)
        forEachTensor(*code.types[each.tag], [&](const Type &type, int, int word) {
          if (each.words[word + ArraySerial]) visit(type, each.words + word);
        });
  };
  bool isDue = false;
  forEachUnmade(site.firstCell, [&](const Type &, int64_t *) { isDue = true; });
  if (!isDue) return;
  expose(site.exitBefore, [&] {
    forEachUnmade(site.firstCell,
                  [&](const Type &type, int64_t *words) { boxer.box(type, words); });
  });
  forEachUnmade(0, [&](const Type &, int64_t *words) {
    const auto made = boxer.views.find(words[ArraySerial]);
    if (words[ArrayObject] || made == boxer.views.end()) return;
    words[ArrayObject] = wordOf(made->second.get());
    words[ArraySerial] = 0;
    words[ArrayData] = wordOf(dataOf(made->second));
    hold(made->second);
  });
}

int64_t noteWrite(Run *run, PyObject *tensor) noexcept {
  try {
    if (tensor && run->writtenTensors.insert(tensor).second) bumpVersion(tensor);
  } catch (...) {
    PyErr_Clear();
  }
  return 0;
}

} // namespace sot::loops
