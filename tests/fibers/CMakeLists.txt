# Stands in for CUDA's driver in a process that loads it by its path first; see docs/cuda.md.
sot_sources(sources)
add_library(cuda_fibers SHARED ${sources})
target_include_directories(cuda_fibers PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(cuda_fibers PRIVATE -O2 -ffp-contract=off)
set_target_properties(cuda_fibers PROPERTIES NO_SONAME ON)
target_link_options(cuda_fibers PRIVATE -Wl,-soname,libcuda.so.1)
