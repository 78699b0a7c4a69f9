#include "device/winners.h"

#include <algorithm>
#include <charconv>
#include <mutex>

#include "base/text.h"

namespace kiln {
namespace {

constexpr size_t kLongestLine = 200;

struct Line {
  std::string_view text;
  std::string_view owner;
  std::string_view key;
  std::string_view schedule;
  int percent = 0;
};

std::string_view take_until(char end, std::string_view& text) {
  const std::string_view part = text.substr(0, text.find(end));
  text.remove_prefix(std::min(part.size() + 1, text.size()));
  return part;
}

std::vector<Line> lines_of(std::string_view store) {
  std::vector<Line> lines;
  // A last line without its end may have been cut short.
  store = store.substr(0, store.rfind('\n') + 1);
  while (!store.empty()) {
    std::string_view rest = take_until('\n', store);
    Line line{rest, take_until(';', rest), take_until(';', rest), take_until(';', rest)};
    const char* const end = rest.data() + rest.size();
    const bool is_whole = std::from_chars(rest.data(), end, line.percent).ptr == end;
    const bool is_printable =
        std::ranges::all_of(line.text, [](char letter) { return letter >= ' ' && letter <= '~'; });
    if (is_whole && is_printable && line.text.size() <= kLongestLine && line.percent > 0 && line.percent <= 100)
      lines.push_back(line);
  }
  return lines;
}

}  // namespace

Winners::Winners(const std::string& identity) : owner_(cat(std::hash<std::string>()(identity))) {}

std::optional<Winner> Winners::find(const std::string& key) const {
  const std::lock_guard lock(mutex_);
  for (const auto* winners : {&kept_, &recalled_}) {
    if (const auto found = winners->find(key); found != winners->end()) return found->second;
  }
  return std::nullopt;
}

void Winners::keep(const std::string& key, const Winner& winner) {
  {
    const std::lock_guard lock(mutex_);
    kept_[key] = winner;
  }
  if (on_change) on_change();
}

void Winners::recall(std::string_view store) {
  const std::lock_guard lock(mutex_);
  for (const Line& line : lines_of(store)) {
    if (line.owner == owner_) recalled_[std::string(line.key)] = {std::string(line.schedule), line.percent};
  }
}

std::string Winners::added_to(std::string_view store) const {
  const std::lock_guard lock(mutex_);
  std::vector<Line> lines = lines_of(store);
  std::erase_if(lines, [&](const Line& line) { return line.owner == owner_ && kept_.contains(std::string(line.key)); });
  std::string text;
  const size_t count = lines.size() + kept_.size();
  for (size_t i = count - std::min(count, kMostStoredLines); i < lines.size(); ++i) text += cat(lines[i].text, '\n');
  for (const auto& [key, winner] : kept_)
    text += cat(owner_, ';', key, ';', winner.schedule, ';', winner.percent, '\n');
  return text;
}

}  // namespace kiln
