cmake_minimum_required(VERSION 3.20.6...3.28.0 FATAL_ERROR)

project(RegistrationUncertainty)

# The three addresses are set on publication; see docs/panel.md.
set(EXTENSION_HOMEPAGE "")
set(EXTENSION_ICONURL "")
set(EXTENSION_SCREENSHOTURLS "")
set(EXTENSION_CONTRIBUTORS "RegistrationUncertainty contributors")
set(EXTENSION_DESCRIPTION "Shows where an image registration is wrong, by how many millimetres, and what that does to contours and dose.")
set(EXTENSION_DEPENDS "SlicerElastix")
set(EXTENSION_LICENSE_FILE "${CMAKE_CURRENT_SOURCE_DIR}/LICENSE")
set(EXTENSION_README_FILE "${CMAKE_CURRENT_SOURCE_DIR}/README.md")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(RegistrationUncertainty)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
