# binding.gyp builds the same targets. Both take their sources from scripts/sources.mjs.
cmake_minimum_required(VERSION 3.20)
project(loopscope CXX)

option(WITH_TESTS "Also build the addons that the tests use" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# cmake-js adds it only for packages that do without Node's own headers.
execute_process(COMMAND node -p "path.dirname(require.resolve('node-addon-api'))" WORKING_DIRECTORY ${CMAKE_SOURCE_DIR}
  OUTPUT_VARIABLE ADDON_API_DIR OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)

function(add_addon name)
  add_library(${name} SHARED ${ARGN} ${CMAKE_JS_SRC})
  set_target_properties(${name} PROPERTIES PREFIX "" SUFFIX ".node")
  target_include_directories(${name} PRIVATE native)
  target_include_directories(${name} SYSTEM PRIVATE ${CMAKE_JS_INC} ${ADDON_API_DIR})
  target_compile_definitions(${name} PRIVATE
    NAPI_VERSION=9 NAPI_DISABLE_CPP_EXCEPTIONS NODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS)
  target_link_libraries(${name} PRIVATE ${CMAKE_JS_LIB} ${CMAKE_DL_LIBS})
  if(NOT MSVC)
    target_compile_options(${name} PRIVATE -O2 -fno-strict-aliasing -fno-rtti -fno-exceptions -Wall -Wextra -Wno-deprecated-declarations)
  endif()
  if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
    # Hooks and wrapped tasks outlive any one worker, so the library must never be unloaded.
    target_link_options(${name} PRIVATE -pthread -Wl,-z,nodelete)
  endif()
endfunction()

function(add_addon_from name part)
  execute_process(COMMAND node scripts/sources.mjs ${part} WORKING_DIRECTORY ${CMAKE_SOURCE_DIR}
    OUTPUT_VARIABLE sources OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(sources)
  add_addon(${name} ${sources})
endfunction()

add_addon_from(loopscope core)
add_addon_from(loopscope_v8 v8)

if(WITH_TESTS)
  add_addon(test_addon test/addon/test_addon.cc)
  if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
    add_addon(system_faults test/addon/system_faults.cc)
  endif()
endif()
