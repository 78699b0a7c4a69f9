# What `cmake --install` copies: the library with its headers and CMake package, and the kiln command.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/kiln)
set(bundle_folder ${CMAKE_INSTALL_LIBDIR}/kiln)

install(TARGETS kiln EXPORT kiln-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/kiln TYPE INCLUDE)
install(EXPORT kiln-targets NAMESPACE kiln:: DESTINATION ${package_folder})
configure_package_config_file(cmake/kiln-config.cmake.in kiln-config.cmake INSTALL_DESTINATION ${package_folder}
                              PATH_VARS bundle_folder)
write_basic_package_version_file(kiln-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/kiln-config.cmake ${PROJECT_BINARY_DIR}/kiln-config-version.cmake
        DESTINATION ${package_folder})

# Libraries from the checkout's own environment go along, so that the checkout can be deleted.
cmake_path(IS_PREFIX PROJECT_SOURCE_DIR ${environment_libraries} bundles_libraries)
if(bundles_libraries)
  install(FILES ${WGPU_LIBRARY} DESTINATION ${bundle_folder})
  # wgpu-native opens the Vulkan loader at run time, and looks beside itself first.
  if(EXISTS ${environment_libraries}/libvulkan.so.1)
    file(REAL_PATH ${environment_libraries}/libvulkan.so.1 vulkan_loader)
    install(FILES ${vulkan_loader} DESTINATION ${bundle_folder} RENAME libvulkan.so.1)
  endif()
endif()

if(KILN_CLI)
  install(TARGETS kiln_cli RUNTIME_DEPENDENCY_SET command_libraries)
  if(bundles_libraries)
    install(RUNTIME_DEPENDENCY_SET command_libraries DESTINATION ${bundle_folder} POST_INCLUDE_REGEXES "/\\.env/"
            POST_EXCLUDE_REGEXES ".*")
    set(origin $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>)
    set_target_properties(kiln_cli PROPERTIES INSTALL_RPATH ${origin}/../${bundle_folder})
  else()
    set_target_properties(kiln_cli PROPERTIES INSTALL_RPATH ${environment_libraries})
  endif()
endif()
