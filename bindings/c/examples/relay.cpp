// usage: relay INPUT OUTPUT
#include <iostream>
#include <tensorwire.hpp>

int main(int count, char** arguments) try {
  if (count != 3) return 2;
  const tw::Tensors tensors = tw::load(arguments[1]);
  for (const tw::Tensor& tensor : tensors) {
    std::cout << tensor.name() << ' ' << tensor.dtype();
    for (int64_t size : tensor.shape()) std::cout << ' ' << size;
    std::cout << ':';
    if (tensor.dtype() == "f32") {
      for (float value : tensor.to_vector<float>()) std::cout << ' ' << value;
    }
    std::cout << '\n';
  }
  tw::save(arguments[2], tensors);
} catch (const tw::Error& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
