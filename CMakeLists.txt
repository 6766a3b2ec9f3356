cmake_minimum_required(VERSION 3.20)
project(fastclust LANGUAGES CXX)

if(CMAKE_CXX_COMPILER_ID STREQUAL "MSVC")
  message(FATAL_ERROR "The kernels need the vector extensions of GCC or Clang. "
                      "Build with clang-cl, as docs/install.md shows.")
endif()

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module NumPy)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT CMAKE_OSX_ARCHITECTURES MATCHES "arm64")
  set(default_isas baseline avx2 avx512)
else()
  set(default_isas baseline)
endif()
set(FASTCLUST_ISAS "${default_isas}" CACHE STRING "Instruction sets to compile the kernels for")
option(FASTCLUST_OPENMP "Use OpenMP where the compiler has it" ON)
option(FASTCLUST_IN_PLACE "Write the kernels into the source folder, as run.py does" OFF)
if(FASTCLUST_OPENMP)
  if(WIN32)
    # Take LLVM's own OpenMP. Visual Studio has one of the same name, which may not be handed on.
    cmake_path(GET CMAKE_CXX_COMPILER PARENT_PATH compiler_folder)
    find_library(OpenMP_libomp_LIBRARY libomp HINTS "${compiler_folder}/../lib")
  endif()
  find_package(OpenMP COMPONENTS CXX)
endif()

# Multiply-adds are fused only where a kernel asks, so inlining cannot change a result.
set(flags_common -ffp-contract=off -fno-math-errno -Wno-psabi)
if(CMAKE_CXX_COMPILER_FRONTEND_VARIANT STREQUAL "MSVC")
  list(TRANSFORM flags_common PREPEND "/clang:")
  # __builtin_cpu_supports needs a library that clang-cl does not link by itself.
  execute_process(
    COMMAND "${CMAKE_CXX_COMPILER}" /clang:--rtlib=compiler-rt /clang:-print-libgcc-file-name
    OUTPUT_VARIABLE compiler_runtime OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  file(TO_CMAKE_PATH "${compiler_runtime}" compiler_runtime)
endif()

if(WIN32)
  add_compile_definitions(_USE_MATH_DEFINES)  # for M_LN2; Cython asks only after math.h is read
endif()

set(bounds_checks False)
option(FASTCLUST_SANITIZE "Build for `run.py sanitize`: check every access, at a cost in speed" OFF)
if(FASTCLUST_SANITIZE)
  set(bounds_checks True)
  set(CMAKE_CXX_FLAGS_RELEASE -O1)
  add_compile_options(-g1 -fno-omit-frame-pointer -fsanitize=address,undefined,float-cast-overflow)
  add_link_options(-fsanitize=address,undefined)
endif()

# cpu.pyx tests for exactly these features.
set(flags_avx2 -mavx2 -mfma)
set(flags_avx512 ${flags_avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
# For tests only: AVX-512's vector width and tile sizes in instructions that any CPU has.
set(flags_wide -DFASTCLUST_VECTOR_BYTES=64)

set(kernel_dir "${CMAKE_CURRENT_SOURCE_DIR}/fastclust/_kernels")
file(GLOB_RECURSE kernels CONFIGURE_DEPENDS "${kernel_dir}/*.pyx")

set(output_root "${CMAKE_CURRENT_BINARY_DIR}")
if(FASTCLUST_IN_PLACE)
  set(output_root "${CMAKE_CURRENT_SOURCE_DIR}")
endif()

function(set_kernel_options target)
  set_target_properties(${target} PROPERTIES
    CXX_STANDARD 17 CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
    POSITION_INDEPENDENT_CODE ON DEFINE_SYMBOL "")
  target_include_directories(${target} PRIVATE "${kernel_dir}/base")
  target_compile_definitions(${target} PRIVATE NPY_NO_DEPRECATED_API=NPY_1_7_API_VERSION)
  target_compile_options(${target} PRIVATE ${flags_common} ${ARGN})
  target_link_libraries(${target} PRIVATE Python::Module Python::NumPy ${compiler_runtime})
  if(FASTCLUST_OPENMP AND OpenMP_CXX_FOUND)
    target_link_libraries(${target} PRIVATE OpenMP::OpenMP_CXX)
  endif()
endfunction()

function(add_kernel target name destination)
  Python_add_library(${target} MODULE WITH_SOABI "${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp")
  add_dependencies(${target} translate_${name})
  set_kernel_options(${target} ${ARGN})
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY "${output_root}/${destination}")
  install(TARGETS ${target} LIBRARY DESTINATION ${destination})
endfunction()

# A precompiled header is valid only under the flags that it was compiled with.
file(CONFIGURE OUTPUT empty.cpp CONTENT "")
foreach(isa IN LISTS FASTCLUST_ISAS)
  add_library(headers_${isa} OBJECT "${CMAKE_CURRENT_BINARY_DIR}/empty.cpp")
  set_kernel_options(headers_${isa} ${flags_${isa}})
  target_precompile_headers(headers_${isa} PRIVATE "${kernel_dir}/base/precompiled.hpp")
endforeach()

# Cython is a fifth faster without the garbage collector, and is done before memory matters.
set(run_cython "import gc; gc.disable(); from Cython.Compiler.Main import main; main(1)")
set(directives boundscheck=${bounds_checks} wraparound=False cdivision=True binding=False
               auto_pickle=False emit_code_comments=False)
list(JOIN directives "," directives)

foreach(kernel IN LISTS kernels)
  get_filename_component(name "${kernel}" NAME_WE)
  set(translated "${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp")
  add_custom_command(
    OUTPUT "${translated}"
    COMMAND Python::Interpreter -c "${run_cython}" --cplus -3 --depfile -X ${directives}
            -I "${CMAKE_CURRENT_SOURCE_DIR}" "${kernel}" -o "${translated}"
    DEPENDS "${kernel}"
    DEPFILE "${translated}.dep"
    COMMENT "Translating ${name}.pyx"
    VERBATIM)
  add_custom_target(translate_${name} DEPENDS "${translated}")
  if(name STREQUAL "cpu")
    add_kernel(cpu cpu fastclust/_kernels)
  else()
    foreach(isa IN LISTS FASTCLUST_ISAS)
      add_kernel(${name}_${isa} ${name} fastclust/_kernels/${isa} ${flags_${isa}})
      target_precompile_headers(${name}_${isa} REUSE_FROM headers_${isa})
    endforeach()
  endif()
endforeach()

file(TOUCH "${CMAKE_CURRENT_BINARY_DIR}/__init__.py")
foreach(isa IN LISTS FASTCLUST_ISAS)
  install(FILES "${CMAKE_CURRENT_BINARY_DIR}/__init__.py" DESTINATION fastclust/_kernels/${isa})
endforeach()

# Python on Windows looks for a module's libraries beside it, and never on the PATH. cpu is loaded
# first, so the other kernels share its copy.
if(WIN32 AND FASTCLUST_OPENMP AND OpenMP_CXX_LIBRARIES MATCHES "libomp")
  list(GET OpenMP_CXX_LIBRARIES 0 openmp_library)
  cmake_path(GET openmp_library PARENT_PATH openmp_folder)
  find_file(FASTCLUST_OPENMP_DLL libomp.dll HINTS "${openmp_folder}/../bin" REQUIRED)
  install(FILES "${FASTCLUST_OPENMP_DLL}" DESTINATION fastclust/_kernels)
  file(COPY "${FASTCLUST_OPENMP_DLL}" DESTINATION "${output_root}/fastclust/_kernels")
endif()
