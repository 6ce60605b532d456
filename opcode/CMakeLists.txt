file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(sot_opcode OBJECT ${sources})
target_link_libraries(sot_opcode PUBLIC sot_graph Python::Module)
target_compile_options(sot_opcode PUBLIC ${SOT_EXTENSION_OPTIONS})

# The files that include CPython's private headers must define a macro before Python.h.
target_precompile_headers(sot_opcode PRIVATE <Python.h> <algorithm> <deque> <memory> <optional> <string>
  <vector> <fmt/format.h> <llvm/ADT/DenseSet.h> <llvm/ADT/Hashing.h> <llvm/ADT/STLExtras.h>
  <llvm/ADT/SmallBitVector.h> <llvm/ADT/StringExtras.h>)
file(GLOB adapters CONFIGURE_DEPENDS cpython/*.cpp)
set_source_files_properties(${adapters} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
