#include "npz.h"

#include <miniz/miniz.h>

#include "npy.h"

namespace kiln::cli {

NamedTensors decode_npz(std::string_view file) {
  mz_zip_archive zip{};
  const auto require = [&](bool has_worked) {
    if (!has_worked)
      throw Error(std::string("expected a zip of .npy files: ") + mz_zip_get_error_string(zip.m_last_error));
  };
  require(mz_zip_reader_init_mem(&zip, file.data(), file.size(), 0) != 0);
  const std::unique_ptr<mz_zip_archive, decltype(&mz_zip_reader_end)> closer(&zip, mz_zip_reader_end);

  NamedTensors arrays;
  for (mz_uint i = 0; i < mz_zip_reader_get_num_files(&zip); ++i) {
    mz_zip_archive_file_stat entry{};
    require(mz_zip_reader_file_stat(&zip, i, &entry) != 0);
    std::string name = entry.m_filename;
    if (name.ends_with(".npy")) name.resize(name.size() - 4);
    size_t size = 0;
    const std::unique_ptr<void, decltype(&mz_free)> bytes(mz_zip_reader_extract_to_heap(&zip, i, &size, 0), mz_free);
    require(bytes != nullptr);
    try {
      arrays.insert_or_assign(name, decode_npy({static_cast<const char*>(bytes.get()), size}));
    } catch (const Error& error) {
      throw Error("array \"" + name + "\": " + error.what());
    }
  }
  return arrays;
}

}  // namespace kiln::cli
