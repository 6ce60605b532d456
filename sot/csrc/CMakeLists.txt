set(SOT_OUTPUT_DIR ${PROJECT_SOURCE_DIR}/sot CACHE PATH "Where the extension module is written")

sot_sources(sources)
Python_add_library(_core MODULE WITH_SOABI ${sources})
target_link_libraries(_core PRIVATE sot_opcode)
# LLVM's symbols stay private, so that Numba's or Triton's copy cannot clash with ours.
target_link_options(_core PRIVATE -Wl,--exclude-libs,ALL -Wl,--gc-sections -Wl,--as-needed
  -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${SOT_OUTPUT_DIR})
