# MPI tests that fail with a diagnosis when they deadlock, instead of with CTest's bare "Timeout",
# and also when they make an error that MPI lets pass.
#
#   cmake -B build && cmake --build build && (cd build && ctest --output-on-failure)
cmake_minimum_required(VERSION 3.13)
project(watched_tests C)
enable_testing()

find_package(MPI REQUIRED COMPONENTS C)
find_program(MPIQUEUES mpiqueues)
if(NOT MPIQUEUES)
  message(FATAL_ERROR "mpiqueues is not on PATH; install it, or name it with -DMPIQUEUES=PATH")
endif()
set(DEADLOCK_SECONDS 10 CACHE STRING "How long a test may stay deadlocked")

# A test that fails so leaves NAME.json and NAME.html in the build folder, for CI to keep.
function(add_mpi_test name ranks program)
  add_test(NAME ${name}
    COMMAND ${MPIQUEUES} watch --check --timeout ${DEADLOCK_SECONDS} --output ${name}.json --
            ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} ${ranks} ${MPIEXEC_PREFLAGS}
            $<TARGET_FILE:${program}> ${MPIEXEC_POSTFLAGS} ${ARGN})
  set_tests_properties(${name} PROPERTIES PROCESSORS ${ranks})
endfunction()

add_executable(exchange exchange.c)
target_compile_options(exchange PRIVATE -g)
target_link_libraries(exchange MPI::MPI_C)

add_mpi_test(same_tags 2 exchange 7)
add_mpi_test(different_tags 2 exchange 8) # Fails, to show the report.
