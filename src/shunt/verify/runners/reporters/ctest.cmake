# Configures, builds and tests the project in the current folder, since ctest alone would run stale programs.
# BUILD: the build folder. REPORT: the JUnit file. ONLY: a pattern for test names. OPTIONS_FROM: a build folder to imitate.
cmake_minimum_required(VERSION 3.21)

file(GLOB_RECURSE lists "${BUILD}/CTestTestfile.cmake")
if(lists)
  file(REMOVE ${lists})
endif()

set(options "")
if(OPTIONS_FROM)
  set(cache "${OPTIONS_FROM}/CMakeCache.txt")
  file(STRINGS "${cache}" home REGEX "^CMAKE_HOME_DIRECTORY:" ENCODING UTF-8)
  string(REGEX REPLACE "^[^=]*=" "" home "${home}")
  file(STRINGS "${cache}" entries REGEX "^[A-Za-z0-9_.-]+:(BOOL|STRING|PATH|FILEPATH|UNINITIALIZED)=." ENCODING UTF-8)
  set(initial "")
  foreach(entry IN LISTS entries)
    string(REGEX MATCH "^([^:]+):([A-Z]+)=(.*)$" _ "${entry}")
    set(name "${CMAKE_MATCH_1}")
    string(REPLACE "UNINITIALIZED" "STRING" type "${CMAKE_MATCH_2}")
    # No path may lead back into the user's tree.
    string(REPLACE "${OPTIONS_FROM}" "${BUILD}" value "${CMAKE_MATCH_3}")
    string(REPLACE "${home}" "${CMAKE_CURRENT_SOURCE_DIR}" value "${value}")
    string(APPEND initial "set(${name} [==[${value}]==] CACHE ${type} \"\")\n")
  endforeach()
  # What FetchContent has downloaded is copied rather than fetched again.
  file(GLOB fetched "${OPTIONS_FROM}/_deps/*-src")
  foreach(source IN LISTS fetched)
    file(COPY "${source}" DESTINATION "${BUILD}/_deps")
    cmake_path(GET source FILENAME folder)
    string(REGEX REPLACE "-src$" "" name "${folder}")
    string(TOUPPER "${name}" name)
    string(APPEND initial "set(FETCHCONTENT_SOURCE_DIR_${name} [==[${BUILD}/_deps/${folder}]==] CACHE PATH \"\")\n")
  endforeach()
  file(WRITE "${BUILD}/options.cmake" "${initial}")
  file(STRINGS "${cache}" generator REGEX "^CMAKE_GENERATOR:")
  string(REGEX REPLACE "^[^=]*=" "" generator "${generator}")
  set(options -G "${generator}" -C "${BUILD}/options.cmake")
endif()

# Options cached from another snapshot would override this one's defaults, but finding out about the compiler is slow.
# So the cache stays while the project's scripts, the options and the tools are the same.
set(inputs "${options};${initial};$ENV{PATH};$ENV{CC};$ENV{CXX};$ENV{CFLAGS};$ENV{CXXFLAGS};$ENV{LDFLAGS}")
file(GLOB_RECURSE scripts CMakeLists.txt *.cmake)
foreach(script IN LISTS scripts)
  file(SHA1 "${script}" hash)
  string(APPEND inputs ";${script}=${hash}")
endforeach()
set(configured "")
if(EXISTS "${BUILD}/configured")
  file(READ "${BUILD}/configured" configured)
  file(REMOVE "${BUILD}/configured")
endif()
if(NOT configured STREQUAL inputs)
  file(REMOVE "${BUILD}/CMakeCache.txt")
endif()
execute_process(COMMAND "${CMAKE_COMMAND}" ${options} -S . -B "${BUILD}" COMMAND_ERROR_IS_FATAL ANY)
file(WRITE "${BUILD}/configured" "${inputs}")

cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
execute_process(COMMAND "${CMAKE_COMMAND}" --build "${BUILD}" --config Debug --parallel ${cores} RESULT_VARIABLE failed)
if(failed)
  message(FATAL_ERROR "The project does not build.")
endif()

if(NOT ONLY)
  set(ONLY ".")
endif()
# CTest sees only what lies below the folder that enables testing.
find_path(tests CTestTestfile.cmake PATHS "${BUILD}" "${BUILD}/tests" "${BUILD}/test" NO_DEFAULT_PATH)
execute_process(
  COMMAND "${CMAKE_CTEST_COMMAND}" --test-dir "${tests}" --build-config Debug --tests-regex "${ONLY}"
          --output-junit "${REPORT}" --test-output-size-passed 10000000 --test-output-size-failed 10000000
  COMMAND_ERROR_IS_FATAL ANY)
