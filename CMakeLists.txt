cmake_minimum_required(VERSION 3.22)
project(sot LANGUAGES C CXX)

option(SOT_BUILD_TESTS "Build the GoogleTest suites" OFF)
option(SOT_BUILD_EXTENSION "Build the Python extension" ON)
option(SOT_JOIN_SOURCES "Compile each folder as one translation unit" ON)
option(SOT_SANITIZE "Build with AddressSanitizer, UBSan and assertions" OFF)
option(SOT_STATIC "Link all but the C library statically, as the wheels do" OFF)
set(SOT_EXTENSION_OPTIONS "" CACHE STRING "Compiler options for the code that uses Python's headers")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
if(SOT_SANITIZE)
  # Checks on every member access would add half to the build. A null pointer still faults.
  set(sanitizers -fsanitize=address,undefined,float-cast-overflow
    -fno-sanitize=vptr,null,alignment,pointer-overflow)
  # Optimising instrumented code takes longer than it saves in the tests.
  set(CMAKE_CXX_FLAGS_RELEASE "-O0 -g1 -D_GLIBCXX_ASSERTIONS")
  add_compile_options(${sanitizers} -fno-sanitize-recover=all)
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:--param=asan-instrumentation-with-call-threshold=0>)
  add_link_options(${sanitizers})
endif()

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

# As find_package, but a failure names the package to install on Debian or Ubuntu.
macro(sot_require package name)
  find_package(${name} ${ARGN})
  if(NOT ${name}_FOUND)
    message(FATAL_ERROR "sot needs ${name}: install the system package ${package}")
  endif()
endmacro()

set(ZLIB_USE_STATIC_LIBS ${SOT_STATIC})
sot_require(llvm-19-dev LLVM 19.1 CONFIG HINTS /usr/lib/llvm-19/lib/cmake/llvm)
sot_require(libfmt-dev fmt CONFIG)
# LLVM links to these two, and has looked for them.
if((LLVM_ENABLE_ZLIB AND NOT ZLIB_FOUND) OR (LLVM_ENABLE_ZSTD AND NOT zstd_FOUND))
  message(FATAL_ERROR "LLVM needs zlib and zstd: install the system packages zlib1g-dev libzstd-dev")
endif()
set(fmt_library fmt::fmt)
if(SOT_STATIC)
  set(fmt_library fmt::fmt-header-only)
  get_target_property(libraries LLVMSupport INTERFACE_LINK_LIBRARIES)
  list(TRANSFORM libraries REPLACE libzstd_shared libzstd_static)
  set_target_properties(LLVMSupport PROPERTIES INTERFACE_LINK_LIBRARIES "${libraries}")
  # This C++ runtime is ours alone, so no exception may pass to or from another library's code.
  add_link_options(-static-libstdc++ -static-libgcc)
endif()

# Sets `result` to the sources under the current folder, as one translation unit for each folder.
# Most of a file's time goes to its headers, so this makes a full build and clang-tidy much faster.
function(sot_sources result)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" SEPARATE)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} *.cpp)
  foreach(file IN LISTS files)
    cmake_path(GET file PARENT_PATH folder)
    if(NOT SOT_JOIN_SOURCES OR folder IN_LIST arg_SEPARATE OR file IN_LIST arg_SEPARATE)
      list(APPEND units ${PROJECT_SOURCE_DIR}/${file})
    else()
      list(APPEND folders ${folder})
      string(APPEND includes_${folder} "#include \"${file}\"\n")
    endif()
  endforeach()
  list(REMOVE_DUPLICATES folders)
  foreach(folder IN LISTS folders)
    file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/joined/${folder}.cpp CONTENT "${includes_${folder}}")
    list(APPEND units ${PROJECT_BINARY_DIR}/joined/${folder}.cpp)
  endforeach()
  set(${result} ${units} PARENT_SCOPE)
endfunction()

# Links a Python module's `include/folder` into `package_headers`, without importing the module.
function(sot_link_headers package module folder)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c
      "import importlib.util; print(importlib.util.find_spec('${module}').origin, end='')"
    OUTPUT_VARIABLE origin RESULT_VARIABLE status ERROR_QUIET)
  if(status)
    message(FATAL_ERROR "sot needs ${package}: install it for ${Python_EXECUTABLE}")
  endif()
  cmake_path(REPLACE_FILENAME origin include/${folder})
  file(CREATE_LINK ${origin} ${package_headers}/${folder} SYMBOLIC)
endfunction()

add_subdirectory(graph)
if(SOT_BUILD_EXTENSION)
  sot_require(python3-dev Python 3.11 COMPONENTS Interpreter Development.Module NumPy)
  # pip installs its build requirements in a new place each time. Through links, the compiler's
  # arguments stay the same, and ccache shares objects between such builds and those of a checkout.
  set(package_headers ${PROJECT_BINARY_DIR}/include)
  file(MAKE_DIRECTORY ${package_headers})
  file(CREATE_LINK ${Python_NumPy_INCLUDE_DIRS}/numpy ${package_headers}/numpy SYMBOLIC)
  sot_link_headers(pybind11 pybind11 pybind11)
  # DLPack's makers publish its header in this package. Debian 12's has no exchange table yet.
  sot_link_headers(apache-tvm-ffi tvm_ffi dlpack)
  include_directories(SYSTEM ${package_headers})
  add_subdirectory(opcode)
  add_subdirectory(sot/csrc)
endif()
if(SOT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests/fibers)
  add_subdirectory(tests/graph)
endif()
