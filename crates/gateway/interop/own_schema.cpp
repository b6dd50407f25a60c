// A client with only flatc's code and our helper. It calls the model `image` at this port of loopback.
#include <arpa/inet.h>
#include <unistd.h>

#include <iostream>

#include "own_schema_generated.h"
#include "tensorwire_table.hpp"

namespace table = tensorwire::table;

static std::string post(const char* port, const std::string& route, const flatbuffers::FlatBufferBuilder& body) {
  const int connection = socket(AF_INET, SOCK_STREAM, 0);
  const sockaddr_in address{AF_INET, htons(static_cast<uint16_t>(std::stoi(port))), {htonl(INADDR_LOOPBACK)}, {}};
  std::string request = "POST " + route + " HTTP/1.1\r\nHost: gateway\r\nConnection: close\r\n" +
                        "Content-Type: application/x-flatbuffer-message\r\n" +
                        "Content-Length: " + std::to_string(body.GetSize()) + "\r\n\r\n";
  request.append(reinterpret_cast<const char*>(body.GetBufferPointer()), body.GetSize());
  if (connect(connection, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      write(connection, request.data(), request.size()) != static_cast<ssize_t>(request.size())) {
    throw std::runtime_error("the gateway can't be reached");
  }
  std::string response;
  char piece[4096];
  for (ssize_t len; (len = read(connection, piece, sizeof piece)) > 0;) response.append(piece, static_cast<size_t>(len));
  const size_t end = response.find("\r\n\r\n") + 4;
  std::cout << response.substr(0, end);
  return response.substr(end);
}

int main(int, char** arguments) {
  // Any bits, so NaNs with payloads too.
  std::vector<uint32_t> bits(3 * 32 * 32);
  for (size_t at = 0; at < bits.size(); at++) bits[at] = static_cast<uint32_t>(at) * 2654435761u;
  const table::View pixels{"f32", {1, 3, 32, 32}, bits.data(), 4 * bits.size()};
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(app::CreateRequest(builder, 7, table::add(builder, pixels)));

  const std::string body = post(arguments[1], "/v2/models/image/infer", builder);
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(body.data()), body.size());
  if (!verifier.VerifyBuffer<app::Response>()) return 1;
  const auto* response = flatbuffers::GetRoot<app::Response>(body.data());
  const table::View answer = table::read(response->pixels_out(), body.data(), body.size());
  return answer.shape == pixels.shape && std::memcmp(answer.values<float>(), bits.data(), pixels.size) == 0 ? 0 : 2;
}
