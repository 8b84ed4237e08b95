cmake_minimum_required(VERSION 3.18)
project(train CXX)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Embed)

function(find_python_package name folder)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
      "import importlib.util as u; print(u.find_spec('${name}').submodule_search_locations[0])"
    OUTPUT_VARIABLE found OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(NOT found)
    message(FATAL_ERROR "${Python_EXECUTABLE} has no ${name}. Name another with -DPython_EXECUTABLE")
  endif()
  set(${folder} "${found}" PARENT_SCOPE)
endfunction()

# The program must link the very torch that Python imports. find_package(Torch) would also do, but
# for a CUDA wheel it demands the CUDA toolkit.
find_python_package(torch torch_folder)
find_python_package(backend_bridge bridge_folder)

add_library(ocl_bridge INTERFACE)
target_compile_features(ocl_bridge INTERFACE cxx_std_20)
target_compile_definitions(ocl_bridge INTERFACE OCL_BRIDGE_PYTHON="${Python_EXECUTABLE}")
target_include_directories(ocl_bridge INTERFACE "${bridge_folder}/include")
target_include_directories(ocl_bridge SYSTEM INTERFACE
  "${torch_folder}/include" "${torch_folder}/include/torch/csrc/api/include")
target_link_directories(ocl_bridge INTERFACE "${torch_folder}/lib")
target_link_libraries(ocl_bridge INTERFACE torch_cpu c10 Python::Python)

add_executable(train train.cpp)
target_link_libraries(train PRIVATE ocl_bridge)
