set(SOT_OUTPUT_DIR ${PROJECT_SOURCE_DIR}/sot CACHE PATH "Where the extension module is written")

execute_process(
  COMMAND ${Python_EXECUTABLE} -c "import pybind11; print(pybind11.get_include(), end='')"
  OUTPUT_VARIABLE pybind11_include RESULT_VARIABLE status ERROR_QUIET)
if(status)
  message(FATAL_ERROR "sot needs pybind11: install it for ${Python_EXECUTABLE}")
endif()
file(CREATE_LINK ${pybind11_include}/pybind11 ${package_headers}/pybind11 SYMBOLIC)

sot_sources(sources)
Python_add_library(_core MODULE WITH_SOABI ${sources})
target_link_libraries(_core PRIVATE sot_opcode)
# LLVM's symbols stay private, so that Numba's or Triton's copy cannot clash with ours.
target_link_options(_core PRIVATE -Wl,--exclude-libs,ALL -Wl,--gc-sections -Wl,--as-needed
  -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${SOT_OUTPUT_DIR})
