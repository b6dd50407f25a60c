# Defines tensorwire::tensorwire, which is shared, and tensorwire::static.
if(TARGET tensorwire::tensorwire)
  return()
endif()
get_filename_component(_tensorwire_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
string(REPLACE " -" ";-" _tensorwire_system "@SYSTEM_LIBRARIES@")

add_library(tensorwire::tensorwire SHARED IMPORTED)
set_target_properties(tensorwire::tensorwire PROPERTIES
  IMPORTED_LOCATION "${_tensorwire_prefix}/lib/@SHARED@"
  INTERFACE_INCLUDE_DIRECTORIES "${_tensorwire_prefix}/include")

add_library(tensorwire::static STATIC IMPORTED)
set_target_properties(tensorwire::static PROPERTIES
  IMPORTED_LOCATION "${_tensorwire_prefix}/lib/libtensorwire_c.a"
  INTERFACE_INCLUDE_DIRECTORIES "${_tensorwire_prefix}/include"
  INTERFACE_LINK_LIBRARIES "${_tensorwire_system}")
