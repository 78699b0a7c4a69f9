#pragma once

#include <string>

#include "kiln/kiln.h"

// Errors name the file.
namespace kiln::cli {

std::string read_file(const std::string& path);
/// Its first few bytes; none where it cannot be read or is no regular file.
std::string start_of_file(const std::string& path);
void write_file(const std::string& path, std::string_view contents);
void make_folder(const std::string& path);

/// Whether it is a .npz file that is there.
bool is_archive(const std::string& path);
NamedTensors read_archive(const std::string& path);
/// A .npy or .pb file, or a .npz file of one array, by its extension; or an image by its contents.
Tensor read_tensor(const std::string& path);
/// Refuses an extension that write_tensor would.
void check_output_path(const std::string& path);
/// As .npy or .png, by the extension.
void write_tensor(const std::string& path, const Tensor& tensor);

}  // namespace kiln::cli
