# The folders here list the fields of other packages' messages that we use. Bags are written from these lists.
# Where ROS 2 lacks such a package, scripts/env makes it of the folder, this file and package.xml.in.
cmake_minimum_required(VERSION 3.16)
project(${PACKAGE})

foreach(dependency ament_cmake rosidl_default_generators geometry_msgs std_msgs)
  find_package(${dependency} REQUIRED)
endforeach()
configure_file(package.xml.in ${PROJECT_SOURCE_DIR}/package.xml)
file(GLOB messages RELATIVE ${PROJECT_SOURCE_DIR} msg/*.msg)
rosidl_generate_interfaces(${PACKAGE} ${messages} DEPENDENCIES geometry_msgs std_msgs)
ament_package()
