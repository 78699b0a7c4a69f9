#include "api/native/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "base/error.h"

namespace kiln::api {
namespace {

namespace fs = std::filesystem;

std::string last_error() { return std::generic_category().message(errno); }

// Read, not mapped: a mapped file that is cut short while in use kills the process.
class FileSource final : public Source {
 public:
  explicit FileSource(std::string path)
      : path_(std::move(path)), file_(::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    if (file_ < 0) fail("cannot open \"", path_, "\": ", last_error());
    struct stat status{};
    if (::fstat(file_, &status) != 0 || !S_ISREG(status.st_mode)) {
      ::close(file_);
      fail("cannot open \"", path_, "\": it is not a regular file");
    }
    size_ = status.st_size;
  }
  FileSource(const FileSource&) = delete;
  FileSource& operator=(const FileSource&) = delete;
  ~FileSource() override { ::close(file_); }

  int64_t size() const override { return size_; }

  void read(int64_t offset, std::span<std::byte> into) const override {
    while (!into.empty()) {
      const ssize_t count = ::pread(file_, into.data(), into.size(), offset);
      if (count < 0 && errno == EINTR) continue;
      if (count <= 0)
        fail("cannot read \"", path_, "\": ", count < 0 ? last_error() : "it has shrunk since it was opened");
      offset += count;
      into = into.subspan(static_cast<size_t>(count));
    }
  }

 private:
  std::string path_;
  int file_;
  int64_t size_ = 0;
};

bool is_within(const fs::path& folder, const fs::path& file) {
  return std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first == folder.end();
}

/// Hugging Face's snapshots link to the blobs of their repository, and those may link to the blobs of the whole cache.
bool is_blob_of_snapshot(const fs::path& folder, const fs::path& file) {
  fs::path repository;
  for (const fs::path& part : folder) {
    if (part == "snapshots" &&
        (is_within(repository / "blobs", file) || is_within(repository.parent_path() / "blobs", file)))
      return true;
    repository /= part;
  }
  return false;
}

}  // namespace

std::shared_ptr<const Source> open_file(const std::string& path) { return std::make_shared<FileSource>(path); }

std::shared_ptr<const Source> open_beside(const std::string& model_path, const std::string& location) {
  const auto resolved = [&](const fs::path& path) {
    std::error_code error;
    fs::path result = fs::canonical(path, error);
    require(!error, "cannot open the external data \"", location, "\": ", error.message());
    return result;
  };
  const fs::path folder = resolved(fs::path(".") / fs::path(model_path).parent_path());
  const fs::path file = resolved(folder / location);
  // web/src/base/disk.ts has the same rule.
  require(is_within(folder, file) || is_blob_of_snapshot(folder, file) ||
              file.parent_path() == resolved(model_path).parent_path(),
          "the external data \"", location, "\" leads out of the model's folder");
  return open_file(file);
}

}  // namespace kiln::api
