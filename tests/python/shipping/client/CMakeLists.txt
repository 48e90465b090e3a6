cmake_minimum_required(VERSION 3.16)
project(client C)

find_package(shardwise ${WANTED_VERSION} REQUIRED)

add_executable(client main.c)
target_link_libraries(client shardwise::${LIBRARY})
