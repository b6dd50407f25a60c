// The C interface and its C++ header, under AddressSanitizer, which also finds leaks.
#include <cassert>
#include <cstring>
#include <functional>
#include <iostream>
#include <tensorwire.hpp>
#include <thread>

using Ints = std::vector<int32_t>;
using Shape = std::vector<int64_t>;

static void refused(const char* kind, const char* words, const std::function<void()>& call) {
  try {
    call();
  } catch (const tw::Error& error) {
    if (error.kind() == kind && std::strstr(error.what(), words)) return;
    std::cerr << error.kind() << ": " << error.what() << '\n';
  }
  std::cerr << "expected " << kind << ": " << words << '\n';
  std::abort();
}

static void refused(const char* kind, const char* words, tw_error* error) {
  refused(kind, words, [&] { tw::check(error); });
}

static tw::Tensor matrix() {
  return tw::Tensor(Ints{1, 2, 3, 4, 5, 6}, {2, 3}).with_name("m").with_dim_names({"row", ""});
}

static void count_release(void* count) { ++*static_cast<int*>(count); }

static void files_keep_labels_and_open_lazily() {
  tw::save("m.arrow", {matrix().with_metadata("unit", "m")}, {{"metadata", "by=test"}});
  const tw::Tensors opened = tw::open("m.arrow");
  assert(opened.metadata().at("by") == "test" && opened["m"].metadata().at("unit") == "m");
  assert(opened[0].dim_names() == (std::vector<std::string>{"row", ""}));
  assert(opened[0].load({{"slice", "1, ::-1"}}).to_vector<int32_t>() == (Ints{6, 5, 4}));
  tw::save("m.fbb", opened, {{"cast", "bf16"}});
  assert(tw::load("m.fbb").metadata().at("by") == "test");
  assert(tw::load("m.fbb")[0].to_vector<uint16_t>("bf16")[0] == 0x3f80);

  refused("WouldLoseData", "\"drop-dim-names\"", [] { tw::convert({"m.arrow"}, "m.npy"); });
  tw::convert({"m.fbb"}, "m.safetensors", {{"drop-dim-names", "true"}});
  assert(tw::load("m.safetensors", {{"cast", "i32"}})[0].data<int32_t>()[5] == 6);
  refused("TypeMismatch", "is i32, not f32", [] { matrix().data<float>(); });
  refused("Io", "missing.npy", [] { tw::load("missing.npy"); });
  refused("InvalidArgument", "no meaning", [] { tw::load("m.fbb", {{"compression", "lz4"}}); });
  refused("InvalidArgument", "no option", [] { tw::load("m.fbb", {{"colour", "red"}}); });
  refused("InvalidArgument", "don't fit", [] { tw::Tensor(Ints{1}, {2}); });
}

static void options_take_names_as_they_are_and_advice_fits_the_call() {
  const tw::Tensor digits = matrix().with_name("x=1").with_dim_names({"1", "0"});
  assert(digits.load({{"transpose", "0,1"}}).shape() == (Shape{2, 3}));
  assert(digits.load({{"transpose", "'0','1'"}}).shape() == (Shape{3, 2}));
  const tw::Tensor named = digits.load({{"dim-names", "'a, b',c"}, {"rename", "'x=1'=y"}});
  assert(named.name() == "y" && named.dim_names() == (std::vector<std::string>{"a, b", "c"}));

  try {
    tw::encode({matrix(), matrix()}, "onnx");
    assert(false);
  } catch (const tw::Error& error) {
    assert(std::strstr(error.what(), "a second") && !std::strstr(error.what(), "select"));
  }
  refused("InvalidArgument", "don't fit", [] { tw::Tensor(std::vector<float>{1}, {1}, "i32"); });
  assert(tw::Tensor(std::vector<uint16_t>{0x3f80}, {1}, "bf16").dtype() == "bf16");
}

static void strides_are_shared_and_released_once() {
  const int32_t values[] = {1, 2, 3, 4, 5, 6};
  const int64_t shape[] = {3, 2}, strides[] = {-4, 12}, gaps[] = {8, 0}, negative[] = {-1, 2};
  int released = 0;
  tw_tensor* made;
  tw::check(tw_tensor_new("i32", 2, shape, strides, values + 2, count_release, &released, &made));
  tw_tensors* list = tw_tensors_new();
  tw::check(tw_tensors_push(list, made));
  tw_tensor_free(made);
  const tw_tensor* kept = tw_tensors_get(list, 0);
  for (int more = 0; more < 100; more++) tw::check(tw_tensors_push(list, kept));

  const void* data;
  const int64_t* given;
  tw::check(tw_tensor_data(kept, &data, &given));
  assert(data == values + 2 && given[0] == -4 && given[1] == 12);
  refused("InvalidArgument", "not row-major", tw_tensor_data(kept, &data, nullptr));
  Ints copy(6);
  refused("InvalidArgument", "24 bytes, not 20", tw_tensor_copy(kept, copy.data(), 20));
  tw::check(tw_tensor_copy(kept, copy.data(), 24));
  assert(copy == (Ints{3, 6, 2, 5, 1, 4}) && released == 0);
  tw_tensors_free(list);
  assert(released == 1);

  tw::check(tw_tensor_new("i32", 2, shape, gaps, values, count_release, &released, &made));
  tw::check(tw_tensor_copy(made, copy.data(), 24));
  assert(copy == (Ints{1, 1, 3, 3, 5, 5}));
  tw_tensor_free(made);
  refused("Malformed", "negative", tw_tensor_new("i32", 2, negative, nullptr, values, count_release, &released, &made));
  refused("InvalidArgument", "out is NULL", tw_tensor_new("i32", 2, shape, nullptr, values, count_release, &released, nullptr));
  assert(released == 4 && !made);
}

static void decoding_copies_or_shares_as_it_is_told() {
  std::vector<uint8_t> bytes = tw::encode({matrix()}, "flatbuffer-bundle");
  int released = 0;
  tw_tensors* shared;
  tw::check(tw_decode_shared(bytes.data(), bytes.size(), count_release, &released, nullptr, nullptr, &shared));
  const void* data;
  tw::check(tw_tensor_data(tw_tensors_get(shared, 0), &data, nullptr));
  assert(data > bytes.data() && data < bytes.data() + bytes.size() && released == 0);
  tw_tensors_free(shared);
  assert(released == 1);

  bytes.insert(bytes.begin(), 0);
  tw::check(tw_decode_shared(bytes.data() + 1, bytes.size() - 1, count_release, &released, nullptr, nullptr, &shared));
  tw::check(tw_tensor_data(tw_tensors_get(shared, 0), &data, nullptr));
  assert(static_cast<const int32_t*>(data)[1] == 2);
  tw_tensors_free(shared);

  const tw::Tensor copied = tw::decode(bytes.data() + 1, bytes.size() - 1)[0];
  bytes = {};
  assert(copied.data<int32_t>()[5] == 6);
}

static void damage_is_an_error_in_every_format() {
  tw_on_warning([](void*, const char*) {}, nullptr);
  for (const char* format : {"parquet", "arrow-file", "npz", "safetensors", "onnx", "json", "compact"}) {
    const tw::Tensor plain = matrix().load({{"drop-dim-names", "true"}});
    std::vector<uint8_t> bytes = tw::encode({plain.with_name(std::strcmp(format, "compact") ? "m" : "")}, format);
    assert(tw::decode(bytes.data(), bytes.size(), format)[0].shape() == (Shape{2, 3}));
    size_t refusals = 0;
    for (uint8_t& byte : bytes) {
      byte ^= 0x81;
      try {
        tw::decode(bytes.data(), bytes.size(), format);
      } catch (const tw::Error& error) {
        assert(error.kind() != "Internal");
        refusals++;
      }
      byte ^= 0x81;
    }
    assert(refusals > 0);
  }
}

static void text_is_whole() {
  const tw_element words[] = {{"a\0b", 3, nullptr, 0}, {nullptr, 0, nullptr, 0}, {"\xff", 1, nullptr, 0}};
  const int64_t two = 2, three = 3;
  tw_tensor* made;
  refused("InvalidArgument", "element [2]", tw_tensor_from_elements("string", 1, &three, words, 3, &made));
  refused("InvalidArgument", "3 elements, not 2", tw_tensor_from_elements("string", 1, &three, words, 2, &made));
  tw::check(tw_tensor_from_elements("string", 1, &two, words, 2, &made));
  const tw::Tensor strings = tw::Tensor({made, tw_tensor_free}).with_name("w\xc0\x80x");
  const std::vector<uint8_t> json = tw::encode({strings}, "json");
  assert(std::string(json.begin(), json.end()).find("\"w\\u0000x\"") != std::string::npos);
  const tw::Tensor back = tw::decode(json.data(), json.size(), "json")["w\xc0\x80x"];
  assert(back.elements() == (std::vector<std::string_view>{{"a\0b", 3}, ""}));
  const void* data;
  refused("TypeMismatch", "no fixed width", tw_tensor_data(back.get(), &data, nullptr));
}

static void warnings_reach_the_handler() {
  std::string warned;
  tw_on_warning([](void* all, const char* message) { *static_cast<std::string*>(all) += message; }, &warned);
  tw::encode({matrix()}, "npy", {{"drop-dim-names", "true"}});
  tw_on_warning(nullptr, nullptr);
  assert(warned.find("name") != std::string::npos);
}

static void threads_share_a_lazy_tensor() {
  const tw::Tensor shared = tw::open("m.arrow")[0];
  std::vector<std::thread> threads;
  for (int count = 0; count < 8; count++) {
    threads.emplace_back([&] { assert(shared.name() == "m" && shared.data<int32_t>()[2] == 3); });
  }
  for (std::thread& thread : threads) thread.join();
}

static void the_wrapper_takes_pointers_strides_and_strings() {
  const auto values = std::make_shared<Ints>(Ints{1, 2, 3, 4, 5, 6});
  const tw::Tensor shared(values->data(), {3, 2}, {4, 12}, values), copied(values->data(), {6});
  const auto [first, strides] = shared.strided<int32_t>();
  assert(first == values->data() && strides == (Shape{4, 12}) && values.use_count() == 2);
  assert(copied.data<int32_t>() != first && copied.to_vector<int32_t>() == *values);
  assert(tw::Tensor(std::vector<std::string>{"a", "é"}, {2}).elements()[1] == "é");

  const auto bytes = std::make_shared<std::vector<uint8_t>>(tw::encode({matrix()}, "flatbuffer"));
  const void* data = tw::decode_shared(bytes->data(), bytes->size(), bytes, "flatbuffer")[0].data<int32_t>();
  assert(data == bytes->data() + bytes->size() - 24 && bytes.use_count() == 1);
}

static void a_message_is_written_and_read_in_a_slot() {
  const auto slot = std::make_shared<std::vector<uint8_t>>(1024, 0xff);
  const size_t len = tw::encode_into({matrix()}, "flatbuffer", slot->data(), slot->size(), {{"cast", "f64"}});
  assert(tw::encode_into({matrix()}, "flatbuffer", nullptr, 0, {{"cast", "f64"}}) == len);
  refused("InvalidArgument", "9 bytes of", [&] { tw::encode_into({matrix()}, "flatbuffer", slot->data(), 9); });
  const auto [copied, copied_len] = tw::decode_first(slot->data(), slot->size(), nullptr, "flatbuffer");
  assert(copied_len == len);

  void* elements;
  size_t reserved;
  tw::check(tw_reserve(matrix().get(), "flatbuffer", nullptr, slot->data(), slot->size(), &elements, &reserved));
  std::memset(elements, 0, 24);
  const auto [shared, shared_len] = tw::decode_first(slot->data(), slot->size(), slot, "flatbuffer");
  assert(shared["m"].data<int32_t>() == elements && shared_len == reserved && copied["m"].data<double>()[5] == 6);
}

static void a_cut_stream_keeps_what_came_before() {
  const std::string text = "include 'tensor.fbs'; table T { id: int = 3; m: tensorwire.Tensor; } root_type T;";
  const tw::Schema schema(text.data(), text.size());
  const tw::Options log{{"schema", schema.option()}, {"size-prefixed", "true"}};
  const std::vector<uint8_t> bytes = tw::encode({matrix(), matrix(), matrix()}, "flatbuffer-message", log);
  assert(tw::decode(bytes.data(), bytes.size(), "", {{"schema", text}, {"size-prefixed", "true"}}).size() == 6);

  tw::Decoder decoder("flatbuffer-message", log);
  std::string names;
  for (size_t at = 0; at + 7 < bytes.size(); at += 7) {
    decoder.push(&bytes[at], 7, [&](const tw::Tensor& tensor) { names += tensor.name() + " "; });
  }
  assert(names == "id m id m ");
  try {
    decoder.finish();
    assert(false);
  } catch (const tw::Error& error) {
    assert(error.kind() == "Truncated" && error.offset() == static_cast<int64_t>((bytes.size() - 1) / 7 * 7));
  }
  refused("Malformed", "schema:1:7", [] { tw::Schema("table {", 7); });
  refused("Io", "gone.fbs", [] { tw::Schema("gone.fbs"); });
}

static void null_is_an_error() {
  tw_tensors* list;
  tw_tensor* tensor;
  tw_bytes* bytes;
  const tw::Tensors some{matrix()};
  const char* const odd[] = {"select", nullptr};
  const int64_t one = 1;
  for (tw_error* error : {
           tw_load(nullptr, nullptr, &list), tw_load("m.arrow", nullptr, nullptr), tw_load("m.arrow", odd, &list),
           tw_open(nullptr, nullptr, &list), tw_decode(nullptr, 4, "npy", nullptr, &list),
           tw_decode_shared("x", 1, nullptr, nullptr, "npy", nullptr, &list), tw_save(nullptr, some.get(), nullptr),
           tw_save("x.npy", nullptr, nullptr), tw_encode(some.get(), nullptr, nullptr, &bytes),
           tw_encode(nullptr, "npy", nullptr, &bytes), tw_convert(nullptr, "x.npy", nullptr),
           tw_tensor_copy(nullptr, &list, 8), tw_tensor_copy(some[0].get(), nullptr, 24),
           tw_tensor_data(some[0].get(), nullptr, nullptr), tw_tensor_elements(nullptr, nullptr, 0),
           tw_tensor_load(nullptr, nullptr, &tensor), tw_tensor_clone(nullptr, &tensor),
           tw_tensor_new(nullptr, 1, &one, nullptr, &one, nullptr, nullptr, &tensor),
           tw_tensor_new("u8", 1, nullptr, nullptr, &one, nullptr, nullptr, &tensor),
           tw_tensor_set_name(nullptr, "x"), tw_tensor_set_dim_names(nullptr, nullptr, 0),
           tw_tensor_set_metadata(nullptr, "k", "v"), tw_tensors_push(nullptr, some[0].get()),
           tw_tensor_from_dlpack(nullptr, false, &tensor), tw_tensor_to_dlpack(some[0].get(), false, nullptr),
           tw_tensors_from_arrow(nullptr, nullptr, nullptr, &list), tw_tensors_from_arrow_stream(nullptr, nullptr, &list),
           tw_tensors_to_arrow(some.get(), nullptr, nullptr, nullptr)}) {
    refused("InvalidArgument", "is NULL", error);
  }
  refused("Malformed", "no memory", tw_tensor_new("u8", 1, &one, nullptr, nullptr, nullptr, nullptr, &tensor));
  refused("InvalidArgument", "longer than any memory", tw_decode("x", SIZE_MAX, "npy", nullptr, &list));
  assert(!list && !tensor && !bytes && !tw_tensors_get(some.get(), 1) && !tw_tensors_get(nullptr, 0));
  assert(!tw_tensor_name(nullptr) && !tw_tensor_shape(nullptr) && !tw_tensor_rank(nullptr));
  assert(!tw_tensors_len(nullptr) && !tw_error_message(nullptr) && !tw_tensors_find(some.get(), nullptr));
  tw_tensor_free(nullptr), tw_tensors_free(nullptr), tw_bytes_free(nullptr), tw_error_free(nullptr);
}

int main() {
  files_keep_labels_and_open_lazily();
  options_take_names_as_they_are_and_advice_fits_the_call();
  strides_are_shared_and_released_once();
  decoding_copies_or_shares_as_it_is_told();
  damage_is_an_error_in_every_format();
  text_is_whole();
  warnings_reach_the_handler();
  threads_share_a_lazy_tensor();
  the_wrapper_takes_pointers_strides_and_strings();
  a_message_is_written_and_read_in_a_slot();
  a_cut_stream_keeps_what_came_before();
  null_is_an_error();
  std::cout << tw_version() << '\n';
}
