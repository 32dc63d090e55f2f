cmake_minimum_required(VERSION 3.16)
project(foveanet_ros)

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)
find_package(rosidl_default_generators REQUIRED)

set(message_dependencies builtin_interfaces geometry_msgs sensor_msgs std_msgs)
foreach(dependency ${message_dependencies})
  find_package(${dependency} REQUIRED)
endforeach()
file(GLOB messages RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS msg/*.msg)
rosidl_generate_interfaces(${PROJECT_NAME} ${messages} DEPENDENCIES ${message_dependencies})
# rosidl exports NumPy's header folder, which CMake refuses when that is in a .venv inside this folder.
set_property(TARGET ${PROJECT_NAME}__rosidl_generator_py PROPERTY INTERFACE_INCLUDE_DIRECTORIES "")

# rosidl has already claimed the Python package's name, so ours is installed into its folder.
ament_get_python_install_dir(python_dir)
set(package_dir ${python_dir}/${PROJECT_NAME})
if(NOT AMENT_CMAKE_SYMLINK_INSTALL)
  # CMake keeps a file whose time matches, which could leave rosidl's empty __init__.py in place of ours.
  install(CODE "file(REMOVE \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${package_dir}/__init__.py\")")
endif()
install(DIRECTORY ${PROJECT_NAME}/ DESTINATION ${package_dir} PATTERN __pycache__ EXCLUDE)
install(DIRECTORY config engines msg recipes DESTINATION ${package_dir}/share)

install(DIRECTORY config launch DESTINATION share/${PROJECT_NAME} PATTERN __pycache__ EXCLUDE)
install(PROGRAMS scripts/bin/foveanet scripts/bin/foveanet_node DESTINATION lib/${PROJECT_NAME})
install(PROGRAMS scripts/bin/foveanet scripts/bin/foveanet_node DESTINATION bin)

ament_export_dependencies(rosidl_default_runtime)
ament_package()
