# It needs only the C and C++ libraries.
sot_sources(sources SEPARATE graph/runtime/library/simd)
add_library(sot_runtime STATIC ${sources})
target_include_directories(sot_runtime PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_options(sot_runtime PRIVATE -ffp-contract=off -fopenmp-simd)
find_package(Threads REQUIRED)
target_link_libraries(sot_runtime PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

# The library kernels' inner loops are compiled for each instruction set, and use FMA as a BLAS does.
foreach(isa baseline avx2 avx512)
  set(options -O2 -ffp-contract=fast)
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64 AND NOT isa STREQUAL baseline)
    list(APPEND options -mavx2 -mfma -mf16c)
    if(isa STREQUAL avx512)
      # Only the loops for pairs use the last, and they run only where the processor has it.
      list(APPEND options -mavx512dq -mavx512vl -mavx512bw -mavx512bf16)
    endif()
  elseif(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
    # GCC would load all of a tile's scalars at once, and spill sums to make room.
    list(APPEND options $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
  endif()
  set_source_files_properties(library/simd/${isa}.cpp PROPERTIES COMPILE_OPTIONS "${options}")
endforeach()
