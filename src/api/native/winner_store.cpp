#include "api/native/winner_store.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <random>

#include "base/text.h"
#include "device/winners.h"
#include "runtime/state.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostBytes = 1 << 20;

std::string read_store(const fs::path& path) {
  std::error_code error;
  if (!fs::is_regular_file(path, error)) return {};
  std::string text(std::min<uintmax_t>(fs::file_size(path, error), kMostBytes), '\0');
  text.resize(std::ifstream(path, std::ios::binary).read(text.data(), std::ssize(text)).gcount());
  return text;
}

// By renaming, so that another process reads all of the old store or all of the new.
void write_store(const fs::path& path, const std::string& text) {
  std::error_code error;
  if (fs::exists(path, error) && !fs::is_regular_file(path, error)) return;
  fs::create_directories(path.parent_path(), error);
  const fs::path draft = cat(path.string(), '.', std::random_device()());
  if ((std::ofstream(draft, std::ios::binary) << text).flush()) fs::rename(draft, path, error);
  fs::remove(draft, error);
}

std::string default_store() {
  if (const char* named = std::getenv("KILN_TUNING_STORE")) return named;
  const std::string folder = cache_folder();
  return folder.empty() ? "" : folder + "/tuning";
}

}  // namespace

std::string cache_folder() {
  if (const char* cache = std::getenv("XDG_CACHE_HOME"); cache != nullptr && *cache != '\0') return cat(cache, "/kiln");
  const char* home = std::getenv("HOME");
  return home == nullptr ? "" : cat(home, "/.cache/kiln");
}

void api::open_winner_store(const Device& device, const DeviceOptions& options) {
  const fs::path path = options.tuning_store.value_or(default_store());
  if (path.empty()) return;
  Winners& winners = *runtime::context_of(device).target.winners;
  winners.recall(read_store(path));
  winners.on_change = [path, &winners] { write_store(path, winners.added_to(read_store(path))); };
}

}  // namespace kiln
