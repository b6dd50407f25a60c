// usage: consumer INPUT.fbb OUTPUT.fbb
#include <fstream>
#include <iostream>
#include <iterator>
#include <vector>

#include "request_generated.h"
#include "tensorwire_table.hpp"

namespace table = tensorwire::table;

static void print(const table::View& tensor) {
  std::cout << tensor.name << ' ' << tensor.dtype;
  for (int64_t size : tensor.shape) std::cout << ' ' << size;
  std::cout << ':';
  if (tensor.dtype == "f32") {
    for (float value : tensor.to_vector<float>()) std::cout << ' ' << value;
  }
  std::cout << '\n';
}

static flatbuffers::DetachedBuffer send(const table::View& tensor) {
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(app::CreateRequest(builder, 7, table::add(builder, tensor)));
  return builder.Release();
}

static table::View receive(const flatbuffers::DetachedBuffer& message) {
  flatbuffers::Verifier verifier(message.data(), message.size());
  if (!app::VerifyRequestBuffer(verifier)) throw table::Error("the message is no request");
  return table::read(app::GetRequest(message.data())->image(), message.data(), message.size());
}

int main(int count, char** arguments) try {
  if (count != 3) return 2;
  std::ifstream input(arguments[1], std::ios::binary);
  const std::vector<char> file{std::istreambuf_iterator<char>(input), {}};
  table::Bundle bundle = table::read_bundle(file.data(), file.size());

  std::vector<flatbuffers::DetachedBuffer> messages;  // The views point into these.
  for (table::View& tensor : bundle.tensors) {
    print(tensor);
    tensor = receive(messages.emplace_back(send(tensor)));
  }

  const flatbuffers::DetachedBuffer bytes = table::write_bundle(bundle);
  std::ofstream output(arguments[2], std::ios::binary);
  output.write(reinterpret_cast<const char*>(bytes.data()), static_cast<std::streamsize>(bytes.size()));
  return output.flush() ? 0 : 1;
} catch (const table::Error& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
