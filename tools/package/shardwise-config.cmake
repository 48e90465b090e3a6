# find_package(shardwise) defines shardwise::shardwise (shared) and shardwise::static.

if(NOT TARGET shardwise::shardwise)
  get_filename_component(_shardwise_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

  add_library(shardwise::shardwise SHARED IMPORTED)
  set_target_properties(shardwise::shardwise PROPERTIES
    IMPORTED_LOCATION "${_shardwise_prefix}/lib/libshardwise.so.@VERSION@"
    IMPORTED_SONAME "libshardwise.so.1"
    INTERFACE_INCLUDE_DIRECTORIES "${_shardwise_prefix}/include")

  add_library(shardwise::static STATIC IMPORTED)
  set_target_properties(shardwise::static PROPERTIES
    IMPORTED_LOCATION "${_shardwise_prefix}/lib/libshardwise.a"
    INTERFACE_INCLUDE_DIRECTORIES "${_shardwise_prefix}/include"
    INTERFACE_LINK_LIBRARIES "dl;m;-pthread")

  unset(_shardwise_prefix)
endif()
