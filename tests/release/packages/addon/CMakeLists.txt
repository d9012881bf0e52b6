cmake_minimum_required(VERSION 3.15)
project(addon CXX)

execute_process(COMMAND node -p "require('cuhold/paths').cmake" WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
  OUTPUT_VARIABLE cuhold_DIR OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(cuhold 0.1 REQUIRED)

add_library(addon SHARED addon.cpp)
set_target_properties(addon PROPERTIES PREFIX "" SUFFIX ".node" CXX_STANDARD 17)
target_include_directories(addon PRIVATE ${CMAKE_JS_INC})
target_link_libraries(addon PRIVATE cuhold::cuhold -Wl,-z,nodelete)
