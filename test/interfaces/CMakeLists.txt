# Compiles the msg/ folder beside it as the package ${PACKAGE}. See build.py.
cmake_minimum_required(VERSION 3.16)
project(${PACKAGE})

find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(${DEPENDENCY} REQUIRED)

# The community wheels name the Python headers of the machine that built them.
foreach(package builtin_interfaces std_msgs geometry_msgs)
  if(TARGET ${package}::${package}__rosidl_generator_py)
    set_target_properties(${package}::${package}__rosidl_generator_py PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "")
  endif()
endforeach()

# rclpy needs only the C and Python code, and the C++ code would take most of the time.
list(FILTER AMENT_EXTENSIONS_rosidl_generate_idl_interfaces EXCLUDE REGEX "_cpp:")

file(GLOB messages RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} msg/*.msg)
rosidl_generate_interfaces(${PROJECT_NAME} ${messages} DEPENDENCIES ${DEPENDENCY})
ament_package()
