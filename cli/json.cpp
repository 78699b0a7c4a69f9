#include "json.h"

#include <nlohmann/json.hpp>

#include "terminal.h"

namespace kiln::cli {
namespace {

using Json = nlohmann::ordered_json;

}  // namespace

Expectations parse_expectations(const std::string& text) {
  try {
    const Json json = Json::parse(text);
    const Expectations defaults;
    return {{json.value("rtol", defaults.tolerance.relative), json.value("atol", defaults.tolerance.absolute)},
            json.value("max_compilations", defaults.max_compilations)};
  } catch (const Json::exception& error) {
    throw Error(std::string("data.json is malformed: ") + error.what());
  }
}

void print_json(const std::string& text) { print_lines(Json::parse(text).dump(2, ' ', /*ensure_ascii=*/true)); }

void print_json(const std::vector<Token>& tokens, bool has_logprobs) {
  nlohmann::ordered_json list = nlohmann::ordered_json::array();
  for (const Token& token : tokens) {
    nlohmann::ordered_json& entry = list.emplace_back(nlohmann::ordered_json{{"id", token.id}});
    if (!has_logprobs) continue;
    entry["logprob"] = token.logprob;
    entry["top"] = nlohmann::ordered_json::array();
    for (const auto& [id, logprob] : token.top) entry["top"].push_back({{"id", id}, {"logprob", logprob}});
  }
  print_json(list.dump());
}

void print_json(const std::vector<Answer>& answers, bool passed) {
  Json json{{"passed", passed}};
  for (const auto& [question, verdict, summary, details] : answers)
    json["answers"][question] = {{"verdict", name_of(verdict)}, {"summary", summary}, {"details", details}};
  print_json(json.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace));
}

}  // namespace kiln::cli
