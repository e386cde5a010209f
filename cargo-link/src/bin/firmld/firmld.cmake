# Links a project's executables with firmld. Name this file when you configure:
#
#   cmake -B build -DCMAKE_PROJECT_INCLUDE="$(firmld --gcc-dir)firmld.cmake"
#
# or include it right after project(). It adds link options, which a toolchain file cannot overwrite as it can
# CMAKE_EXE_LINKER_FLAGS, and which CMake's probes of the compiler do not get.

get_directory_property(firmld_options LINK_OPTIONS)
get_property(firmld_languages GLOBAL PROPERTY ENABLED_LANGUAGES)
foreach(firmld_language C CXX ASM)
  # A project may call project() several times, and some calls enable no language.
  if(NOT firmld_language IN_LIST firmld_languages OR "LINKER:--firmld" IN_LIST firmld_options)
    continue()
  endif()
  if(NOT CMAKE_${firmld_language}_LINK_EXECUTABLE MATCHES "<LINK_FLAGS>")
    message(FATAL_ERROR "firmld cannot be chosen: CMAKE_${firmld_language}_LINK_EXECUTABLE lacks <LINK_FLAGS>")
  endif()
  if(CMAKE_${firmld_language}_COMPILER_ID MATCHES "Clang")
    find_program(FIRMLD_LD ld PATHS "${CMAKE_CURRENT_LIST_DIR}" NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)
    add_link_options("--ld-path=${FIRMLD_LD}")
  else()
    add_link_options("-B${CMAKE_CURRENT_LIST_DIR}/")
  endif()
  # Any other linker refuses this option, so the link cannot fall back to one in silence.
  add_link_options("LINKER:--firmld")
  break()
endforeach()
