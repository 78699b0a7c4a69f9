#include "json.h"

#include <nlohmann/json.hpp>

#include "terminal.h"

namespace kiln::cli {
namespace {

using Json = nlohmann::ordered_json;

}  // namespace

Tolerance parse_tolerance(const std::string& text) {
  try {
    const Json json = Json::parse(text);
    const Tolerance defaults;
    return {json.value("rtol", defaults.relative), json.value("atol", defaults.absolute)};
  } catch (const Json::exception& error) {
    throw Error(std::string("data.json is malformed: ") + error.what());
  }
}

void print_json(const std::string& text) { print_lines(Json::parse(text).dump(2, ' ', /*ensure_ascii=*/true)); }

}  // namespace kiln::cli
