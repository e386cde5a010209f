cmake_minimum_required(VERSION 3.19)

set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_C_COMPILER arm-none-eabi-gcc)
set(CMAKE_C_FLAGS_INIT "-mcpu=cortex-m3 -Os -g --specs=picolibc.specs --oslib=semihost")
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
project(hello C)

# Link with firmld.
execute_process(COMMAND firmld --gcc-dir
  OUTPUT_VARIABLE firmld_dir OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
include("${firmld_dir}firmld.cmake")

add_executable(hello main.c)
set_target_properties(hello PROPERTIES SUFFIX .elf)

# A board takes the place of a linker script. Link again whenever it changes.
set(board "${CMAKE_CURRENT_SOURCE_DIR}/board.toml")
target_link_options(hello PRIVATE -Xlinker "--board=${board}" -Wl,--print-memory-usage)
set_target_properties(hello PROPERTIES LINK_DEPENDS "${board}")

add_custom_target(run
  qemu-system-arm -machine mps2-an385 -display none -semihosting -kernel $<TARGET_FILE:hello>
  USES_TERMINAL VERBATIM)
