cmake_minimum_required(VERSION 3.16)
project(relay CXX)
find_package(tensorwire 0.4 REQUIRED)

add_executable(relay relay.cpp)
target_compile_features(relay PRIVATE cxx_std_17)
target_link_libraries(relay PRIVATE tensorwire::static)
