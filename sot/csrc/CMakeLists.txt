set(SOT_OUTPUT_DIR ${PROJECT_SOURCE_DIR}/sot CACHE PATH "Where the extension module is written")

sot_sources(sources)
Python_add_library(_core MODULE ${sources})
target_link_libraries(_core PRIVATE sot_opcode)
# Modules that pybind11 takes for compatible share a list of exception translators, which would throw
# between PyTorch's C++ runtime and a wheel's own.
target_compile_definitions(_core PRIVATE PYBIND11_BUILD_ABI="_sot")
# LLVM's symbols stay private, so that Numba's or Triton's copy cannot clash with ours.
target_link_options(_core PRIVATE -Wl,--exclude-libs,ALL -Wl,--gc-sections -Wl,--as-needed
  -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# WITH_SOABI finds none in a cross build.
execute_process(
  COMMAND ${Python_EXECUTABLE} -c "import sysconfig; print(sysconfig.get_config_var('EXT_SUFFIX'), end='')"
  OUTPUT_VARIABLE suffix COMMAND_ERROR_IS_FATAL ANY)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${SOT_OUTPUT_DIR} SUFFIX ${suffix})
