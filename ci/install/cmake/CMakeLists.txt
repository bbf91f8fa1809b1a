# Links a program that never names malloc, in each way that CMake offers.
cmake_minimum_required(VERSION 3.19)
project(consumer C)

find_package(PkgConfig REQUIRED)
pkg_check_modules(HAKMEM REQUIRED IMPORTED_TARGET hakmem)
foreach(other IN ITEMS 0.999 999 0.0.1...<0.1)
  find_package(hakmem ${other} CONFIG QUIET)
  if(hakmem_FOUND)
    message(FATAL_ERROR "${hakmem_VERSION} was taken for ${other}")
  endif()
endforeach()
find_package(hakmem CONFIG REQUIRED)
find_package(hakmem 0.1 CONFIG REQUIRED)
find_package(hakmem 0.1...999 CONFIG REQUIRED)
find_package(hakmem ${HAKMEM_VERSION} EXACT CONFIG REQUIRED)

add_library(program OBJECT ../indirect.c)
add_link_options(-Wl,--as-needed,--gc-sections)

function(link name)
  add_executable(${name})
  target_link_libraries(${name} PRIVATE program ${ARGN})
endfunction()

link(pkg_config PkgConfig::HAKMEM)
link(shared hakmem::hakmem)
link(archive hakmem::static)
link(static hakmem::static -static)

file(TOUCH ${PROJECT_BINARY_DIR}/empty.c)
add_library(own_library STATIC ${PROJECT_BINARY_DIR}/empty.c)
target_link_libraries(own_library PRIVATE hakmem::hakmem)
link(transitive own_library)
