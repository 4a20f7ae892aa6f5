# Written by kitlock. A release serves a request for the same or an earlier one of its major version.

# Where Lite is of another release than the rest, the rest counts.
foreach(name lite c cc)
  if(EXISTS "${CMAKE_CURRENT_LIST_DIR}/TensorFlow-${name}.cmake")
    file(STRINGS "${CMAKE_CURRENT_LIST_DIR}/TensorFlow-${name}.cmake" line REGEX "^set._tensorflow_version ")
    string(REGEX MATCH "[0-9][0-9.]*" PACKAGE_VERSION "${line}")
  endif()
endforeach()
string(REGEX MATCH "^[0-9]+" major "${PACKAGE_VERSION}")

set(PACKAGE_VERSION_COMPATIBLE FALSE)
if(PACKAGE_VERSION VERSION_LESS PACKAGE_FIND_VERSION)
  return()
elseif(NOT PACKAGE_FIND_VERSION_RANGE)
  if(major EQUAL PACKAGE_FIND_VERSION_MAJOR)
    set(PACKAGE_VERSION_COMPATIBLE TRUE)
  endif()
elseif(PACKAGE_VERSION VERSION_LESS PACKAGE_FIND_VERSION_MAX)
  set(PACKAGE_VERSION_COMPATIBLE TRUE)
elseif(PACKAGE_VERSION VERSION_EQUAL PACKAGE_FIND_VERSION_MAX AND PACKAGE_FIND_VERSION_RANGE_MAX MATCHES "INCLUDE")
  set(PACKAGE_VERSION_COMPATIBLE TRUE)
endif()

if(PACKAGE_VERSION VERSION_EQUAL PACKAGE_FIND_VERSION)
  set(PACKAGE_VERSION_EXACT TRUE)
endif()
