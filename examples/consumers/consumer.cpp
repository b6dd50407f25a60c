// usage: consumer INPUT.fbb OUTPUT.fbb

#include <cstring>
#include <fstream>
#include <iostream>
#include <iterator>
#include <vector>

#include "bundle_generated.h"

using namespace tensorwire;

static bool print(const std::vector<uint8_t>& file) {
  flatbuffers::Verifier verifier(file.data(), file.size());
  if (!VerifyBundleBuffer(verifier)) return false;

  for (const Tensor* tensor : *GetBundle(file.data())->tensors()) {
    const FloatingPoint* type = tensor->type_as_FloatingPoint();
    if (!type || type->precision() != Precision_SINGLE || !tensor->cells()) continue;

    if (tensor->extension()) std::cout << flatbuffers::GetString(tensor->extension()->name());
    for (const TensorDim* axis : *tensor->shape()) std::cout << ' ' << axis->size();
    std::cout << ':';
    for (size_t at = 0; at + sizeof(float) <= tensor->cells()->size(); at += sizeof(float)) {
      float value;
      std::memcpy(&value, tensor->cells()->data() + at, sizeof value);
      std::cout << ' ' << value;
    }
    std::cout << '\n';
  }
  return true;
}

static flatbuffers::DetachedBuffer build() {
  const float values[] = {0.5, 1.5, 2.5, 3.5, 4.5, 5.5};
  const auto* bytes = reinterpret_cast<const uint8_t*>(values);
  const std::vector<uint8_t> cells(bytes, bytes + sizeof values);
  const Buffer data(0, sizeof values);

  flatbuffers::FlatBufferBuilder builder;
  const std::vector shape{CreateTensorDimDirect(builder, 2, "row"), CreateTensorDim(builder, 3)};
  const auto type = CreateFloatingPoint(builder, Precision_SINGLE).Union();
  const auto extension = CreateTensorExtensionDirect(builder, nullptr, "halves");
  const std::vector tensors{CreateTensorDirect(builder, Type_FloatingPoint, type, &shape, nullptr,
                                               &data, extension, &cells)};
  FinishBundleBuffer(builder, CreateBundleDirect(builder, &tensors));
  return builder.Release();
}

int main(int count, char** arguments) {
  if (count != 3) return 2;
  std::ifstream input(arguments[1], std::ios::binary);
  if (!print({std::istreambuf_iterator<char>(input), {}})) {
    std::cerr << "the input is no bundle\n";
    return 1;
  }
  const flatbuffers::DetachedBuffer bundle = build();
  std::ofstream output(arguments[2], std::ios::binary);
  return output.write(reinterpret_cast<const char*>(bundle.data()), bundle.size()).flush() ? 0 : 1;
}
