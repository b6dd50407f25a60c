// Rewrites each bundle as NAME.out, or prints why it can't. With no bundle, it writes one of its own.
// Each frame of a file *.frames is written twice, to NAME.flatbuffer and NAME.arrow-tensor.
#include <fstream>
#include <iostream>
#include <iterator>

#include "tensorwire_table.hpp"

using namespace tensorwire::table;

static void save(const std::string& path, const Bundle& bundle) {
  const auto bytes = write_bundle(bundle);
  std::ofstream(path, std::ios::binary).write(reinterpret_cast<const char*>(bytes.data()), static_cast<std::streamsize>(bytes.size()));
}

static void rewrite_frames(const std::string& path, const std::vector<char>& file) {
  for (const char* format : {"flatbuffer", "arrow-tensor"}) {
    std::ofstream output(path + '.' + format, std::ios::binary);
    for (size_t at = 0; at < file.size();) {
      const Frame frame = read_frame(file.data() + at, file.size() - at);
      for (uint8_t byte : write_frame(frame.view, format)) output.put(static_cast<char>(byte));
      at += frame.size;
    }
  }
}

static void make() {
  const std::vector<int16_t> numbers{1, 2, 3, 4, 5, 6};
  const std::vector<uint8_t> words = pack({"a", "", "é"});
  Bundle bundle{{View::of(numbers, {3, 2}), View::of(words, {3}, "string")}};
  View& matrix = bundle.tensors[0];
  std::cout << matrix.values<int16_t>()[5] << ' ' << bundle.tensors[1].elements()[2] << '\n';
  matrix.strides = {2, 6};
  matrix.dim_names = {"row", ""};
  matrix.name = "matrix";
  matrix.metadata["unit"] = "m";
  save("made.fbb", bundle);
  for (const char* other : {"u16", "i32", "f32"}) {
    try {
      View::of(numbers, {3}, other);
      std::cout << "taken as " << other << '\n';
    } catch (const Error&) {
    }
  }
  try {
    matrix.values<float>();
  } catch (const Error& error) {
    std::cout << error.what() << '\n';
  }
}

int main(int count, char** paths) {
  if (count == 1) make();
  for (int index = 1; index < count; index++) {
    std::ifstream input(paths[index], std::ios::binary);
    std::vector<char> file{std::istreambuf_iterator<char>(input), {}};
    file.shrink_to_fit();
    try {
      if (std::strstr(paths[index], ".frames")) rewrite_frames(paths[index], file);
      else save(paths[index] + std::string(".out"), read_bundle(file.data(), file.size()));
    } catch (const Error& error) {
      std::cout << paths[index] << ' ' << error.what() << '\n';
    }
  }
}
