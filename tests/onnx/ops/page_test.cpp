#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <iterator>

#include "onnx/ops/registry.h"

namespace kiln::onnx {
namespace {

constexpr std::string_view kMarker = "<!-- The rest of this page is generated from the registry. -->\n";

std::string section_of(std::string_view domain) {
  constexpr size_t kWidth = 120;
  std::string names;
  std::string limits;
  for (const auto& [full_name, entry] : operators()) {
    const size_t dot = full_name.rfind('.');
    if ((dot == std::string_view::npos ? "ai.onnx" : full_name.substr(0, dot)) != domain) continue;
    const std::string name = cat('`', full_name.substr(dot + 1), '`');
    const size_t column = names.size() - (names.rfind('\n') + 1);
    if (!names.empty()) names += column + name.size() + 3 > kWidth ? ",\n" : ", ";
    names += name;
    if (!entry.limits.text.empty()) limits += cat("| ", name, " | ", entry.limits.text, " |\n");
  }
  return cat("\n## ", domain, "\n\n", names, '\n', limits.empty() ? "" : "\n| Operator | Limits |\n|---|---|\n",
             limits);
}

TEST(OperatorPage, IsCurrent) {
  std::map<std::string_view, std::string> sections{{"ai.onnx", section_of("ai.onnx")}};
  for (const auto& [name, entry] : operators()) {
    const std::string_view domain = name.substr(0, name.rfind('.'));
    if (domain != name && domain != kOwnDomain && !sections.contains(domain)) sections[domain] = section_of(domain);
  }
  const std::string path = KILN_SOURCE_DIR "/docs/reference/operators.md";
  std::ifstream file(path);
  const std::string page(std::istreambuf_iterator<char>(file), {});
  ASSERT_NE(page.find(kMarker), std::string::npos);
  std::string current = page.substr(0, page.find(kMarker) + kMarker.size());
  for (const auto& [domain, section] : sections) current += section;
  if (std::getenv("KILN_UPDATE") != nullptr) {
    std::ofstream(path) << current;
  } else {
    EXPECT_EQ(page, current) << "run this test with KILN_UPDATE=1 to rewrite the page";
  }
}

}  // namespace
}  // namespace kiln::onnx
