# The CTestTestfile.cmake of a scratch folder. It reads the real tests, so that the listing shows what it would omit.
# probe.rs puts the variables xtask_scratch and xtask_folder before it.

# CTest shows no command when the program is missing. Behind a program that exists, it shows every word.
# Going through ARGV<n> keeps empty arguments and semicolons.
function(add_test)
  set(words "")
  math(EXPR last "${ARGC} - 1")
  foreach(index RANGE 1 ${last})
    string(APPEND words " \"\${ARGV${index}}\"")
  endforeach()
  cmake_language(EVAL CODE "_add_test(\"\${ARGV0}\" /usr/bin/env ${words})")
endfunction()

# These properties travel as ENVIRONMENT. CTest does not show a value that it rejects, nor, if old, a TIMEOUT of 0.
set(xtask_hidden TIMEOUT)
if(NOT CMAKE_VERSION VERSION_LESS 3.27)
  string(APPEND xtask_hidden "|TIMEOUT_SIGNAL_NAME|TIMEOUT_SIGNAL_GRACE_PERIOD")
endif()
if(NOT CMAKE_VERSION VERSION_LESS 4.5)
  string(APPEND xtask_hidden "|FIXTURE_REPEAT_MODE")
endif()

function(set_tests_properties)
  set(names "")
  set(index 0)
  while(index LESS ARGC AND NOT ARGV${index} MATCHES "^PROPERTIES$")
    string(APPEND names " \"\${ARGV${index}}\"")
    math(EXPR index "${index} + 1")
  endwhile()
  foreach(key RANGE ${index} ${ARGC})
    math(EXPR value "${key} + 1")
    if(value LESS ARGC AND ARGV${key} MATCHES "^(${xtask_hidden})$")
      cmake_language(EVAL CODE
        "_set_tests_properties(${names} PROPERTIES ENVIRONMENT \"\${ARGV${key}}=\${ARGV${value}}\")")
    endif()
  endforeach()
endfunction()

function(xtask_read_custom scratch folder)
  set(CMAKE_CURRENT_SOURCE_DIR "${folder}")
  set(CMAKE_CURRENT_BINARY_DIR "${folder}")
  set(CMAKE_SOURCE_DIR "${folder}")
  set(CMAKE_BINARY_DIR "${folder}")
  if(EXISTS "${folder}/CTestCustom.cmake")
    include("${folder}/CTestCustom.cmake")
  elseif(EXISTS "${folder}/CTestCustom.ctest")
    include("${folder}/CTestCustom.ctest")
  endif()
  file(WRITE "${scratch}/CTEST_CUSTOM_PRE_TEST" "${CTEST_CUSTOM_PRE_TEST}")
  file(WRITE "${scratch}/CTEST_CUSTOM_POST_TEST" "${CTEST_CUSTOM_POST_TEST}")
endfunction()

# Whatever these scripts do to CTest's environment, its tests inherit.
execute_process(COMMAND /usr/bin/env -0 OUTPUT_FILE "${xtask_scratch}/before")
xtask_read_custom("${xtask_scratch}" "${xtask_folder}")
subdirs("${xtask_folder}")
execute_process(COMMAND /usr/bin/env -0 OUTPUT_FILE "${xtask_scratch}/after")

file(WRITE "${xtask_scratch}/CTEST_RESOURCE_SPEC_FILE" "${CTEST_RESOURCE_SPEC_FILE}")
# An older CTest would read that file, and list nothing if it is bad.
unset(CTEST_RESOURCE_SPEC_FILE)
if(NOT CMAKE_VERSION VERSION_LESS 4.5)
  file(WRITE "${xtask_scratch}/CTEST_RESOURCE_ERROR_ACTION" "${CTEST_RESOURCE_ERROR_ACTION}")
endif()
