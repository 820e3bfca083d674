# The host as an image for Corstone-300, with the backend `helium` linked in.
include(../host/sources.cmake)

add_executable(firmware ${HOST_SOURCES} startup.c console.c files.c clock.c backends.c)
target_include_directories(firmware PRIVATE ../host)
# Here int32_t is a long of int's size, and the host prints it with %d.
target_compile_options(firmware PRIVATE -Wno-format)
set(script "${CMAKE_CURRENT_SOURCE_DIR}/corstone300.ld")
target_link_options(firmware PRIVATE -nostartfiles --specs=nosys.specs -T "${script}" LINKER:--gc-sections)
target_link_libraries(firmware PRIVATE helium m)
set_target_properties(firmware PROPERTIES SUFFIX .elf LINK_DEPENDS "${script}")
