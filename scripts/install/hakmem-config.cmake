# The targets hakmem::hakmem and hakmem::static. Paths are relative to this file, so the prefix
# may move.
if(TARGET hakmem::hakmem)
  return()
endif()

function(_hakmem_import target kind file)
  # /lib may be a link to /usr/lib, and there is no /include.
  get_filename_component(here "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
  get_filename_component(libdir "${here}/../.." ABSOLUTE)
  get_filename_component(includedir "${libdir}/@PREFIX_FROM_LIBDIR@/include" ABSOLUTE)
  add_library(${target} ${kind} IMPORTED)
  # The anchor keeps hakmem in a program that never names malloc. As an option it comes first.
  set_target_properties(${target} PROPERTIES
    IMPORTED_LOCATION "${libdir}/${file}"
    INTERFACE_INCLUDE_DIRECTORIES "${includedir}"
    INTERFACE_LINK_OPTIONS "${libdir}/hakmem/anchor.o"
    ${ARGN})
endfunction()

_hakmem_import(hakmem::hakmem SHARED @SONAME@ IMPORTED_SONAME @SONAME@)
_hakmem_import(hakmem::static STATIC libhakmem.a)
set_property(TARGET hakmem::static PROPERTY INTERFACE_LINK_LIBRARIES dl pthread)
# Stack traces need the index of the frames, which gcc leaves out under -static.
set_property(TARGET hakmem::static APPEND PROPERTY INTERFACE_LINK_OPTIONS LINKER:--eh-frame-hdr)
