add_executable(chip_shaders shaders.cpp)
target_link_libraries(chip_shaders PRIVATE kiln nlohmann_json::nlohmann_json)

add_library(statistics_layer MODULE statistics_layer.cpp)
target_link_libraries(statistics_layer PRIVATE nlohmann_json::nlohmann_json)
configure_file(statistics_layer.json statistics_layer.json COPYONLY)
add_dependencies(chip_shaders statistics_layer)
