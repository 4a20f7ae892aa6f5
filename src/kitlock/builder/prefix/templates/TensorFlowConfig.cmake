# Written by kitlock. It defines those of TensorFlow::c, TensorFlow::cc and TensorFlow::lite that this prefix has.

if(CMAKE_VERSION VERSION_LESS 3.5)
  set(TensorFlow_FOUND FALSE)
  set(TensorFlow_NOT_FOUND_MESSAGE "This package needs CMake 3.5 or newer.")
  return()
endif()

get_filename_component(_tensorflow_prefix "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
get_filename_component(_tensorflow_prefix "${_tensorflow_prefix}/../../.." ABSOLUTE)

function(_tensorflow_add_target name)
  set(TensorFlow_${name}_FOUND TRUE PARENT_SCOPE)
  set(TensorFlow_${name}_VERSION "${_tensorflow_version}" PARENT_SCOPE)
  if(TARGET TensorFlow::${name})
    return()
  endif()

  cmake_parse_arguments(arg "" "STANDARD" "INCLUDE_DIRS;LIBRARIES;DEFINES;CXX_OPTIONS" ${ARGN})
  add_library(TensorFlow::${name} INTERFACE IMPORTED)
  set_target_properties(TensorFlow::${name} PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${arg_INCLUDE_DIRS}"
    INTERFACE_LINK_LIBRARIES "${arg_LIBRARIES}"
    INTERFACE_COMPILE_DEFINITIONS "${arg_DEFINES}"
  )

  # CMake knows every standard up to C++20 as a feature from 3.12.
  if(arg_STANDARD AND CMAKE_VERSION VERSION_LESS 3.12)
    list(APPEND arg_CXX_OPTIONS "-std=c++${arg_STANDARD}")
  elseif(arg_STANDARD)
    set_property(TARGET TensorFlow::${name} PROPERTY INTERFACE_COMPILE_FEATURES cxx_std_${arg_STANDARD})
  endif()
  foreach(flag ${arg_CXX_OPTIONS})
    set_property(TARGET TensorFlow::${name} APPEND PROPERTY INTERFACE_COMPILE_OPTIONS "$<$<COMPILE_LANGUAGE:CXX>:${flag}>")
  endforeach()
endfunction()

# The C++ library has the C API too, and one program cannot load both it and libtensorflow.so.
include("${CMAKE_CURRENT_LIST_DIR}/TensorFlow-cc.cmake" OPTIONAL RESULT_VARIABLE _tensorflow_has_cc)
if(NOT _tensorflow_has_cc)
  include("${CMAKE_CURRENT_LIST_DIR}/TensorFlow-c.cmake" OPTIONAL)
endif()
include("${CMAKE_CURRENT_LIST_DIR}/TensorFlow-lite.cmake" OPTIONAL)

foreach(_tensorflow_component ${TensorFlow_FIND_COMPONENTS})
  if(TensorFlow_FIND_REQUIRED_${_tensorflow_component} AND NOT TensorFlow_${_tensorflow_component}_FOUND)
    set(TensorFlow_FOUND FALSE)
    set(TensorFlow_NOT_FOUND_MESSAGE "${_tensorflow_prefix} has no TensorFlow::${_tensorflow_component}.")
  endif()
endforeach()

unset(_tensorflow_has_cc)
unset(_tensorflow_prefix)
unset(_tensorflow_version)
