cmake_minimum_required(VERSION 3.15)
project(host CXX)

find_package(cuhold ${WANTED} REQUIRED)
add_executable(host host.cpp)
target_compile_features(host PRIVATE cxx_std_17)
target_link_libraries(host PRIVATE cuhold::cuhold)
