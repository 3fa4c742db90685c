// One entry of the placement log: as the event log keeps it, and as a line of text.
#pragma once

#include <cinttypes>
#include <cstdint>
#include <string_view>

#include "gpumem/base/printable.h"
#include "gpumem/base/text.h"
#include "gpumem/base/vec.h"
#include "gpumem/format/accounts.h"
#include "gpumem/format/bytes.h"

namespace gpumem::format {

enum class Operation : uint8_t {
  kernel,
  graph,
  copy,
  memset,
  host_function,
  allocation,
  framework_operator
};

// A place is a device's account, kHost, kManaged, or kAccounts if it is not known.
inline constexpr Account kHost = kPinned;

struct Placement {
  Operation operation = Operation::kernel;
  Account device = kAccounts;
  uint32_t what = 0;  // a kernel's or an operator's number, or an allocation's Kind
  uint64_t stream = 0;
  uint64_t bytes = 0;
  Account from = 0;       // of a copy
  Account to = 0;         // of a copy or a memset
  uint32_t grid[3] = {};  // zeros if the call does not give them
  uint32_t block[3] = {};

  static constexpr size_t kLongest = 80;

  template <class Put>
  void encode(Put put) const {
    for (const uint64_t number : std::initializer_list<uint64_t>{
             static_cast<uint8_t>(operation), device, what, stream, bytes, from, to}) {
      put_number(number, put);
    }
    if (operation != Operation::kernel) return;
    for (const uint32_t size : {grid[0], grid[1], grid[2], block[0], block[1], block[2]}) {
      put_number(size, put);
    }
  }

  bool decode(Bytes payload) {
    Decoder in(payload);
    operation =
        static_cast<Operation>(in.below(static_cast<int>(Operation::framework_operator) + 1));
    device = in.below(kAccounts + 1);
    what = in.below(UINT32_MAX);
    stream = in.number();
    bytes = in.number();
    from = in.below(kAccounts + 1);
    to = in.below(kAccounts + 1);
    if (operation != Operation::kernel) return in.ok();
    for (uint32_t& size : grid) size = in.number();
    for (uint32_t& size : block) size = in.number();
    return in.ok();
  }
};

namespace detail {

inline Text place_name(Account place) {
  if (place == kManaged) return Text("managed memory");
  if (place == kHost) return Text("CPU:0");
  return is_device(place) ? Text::format("GPU:%u", place) : Text("GPU:?");
}

inline const char* allocation_name(uint32_t kind) {
  constexpr const char* kNames[] = {"MemAlloc",        "MemAllocPitch", "MemAllocAsync",
                                    "MemCreate",       "ArrayCreate",   "GraphMemAlloc",
                                    "MemAllocManaged", "MemAllocHost",  "MemImport"};
  return kNames[kind < std::size(kNames) ? kind : 0];
}

inline Text details(const Placement& entry) {
  if (entry.operation == Operation::framework_operator) return Text("PyTorch operator");
  if (entry.operation == Operation::allocation)
    return Text::format("%" PRIu64 " bytes", entry.bytes);
  Text text = Text::format("stream 0x%" PRIx64, entry.stream);
  const auto add_shape = [&](const char* name, const uint32_t (&size)[3]) {
    if (size[0] == 0) return;
    text = Text::format("%s, %s %ux%ux%u", text.c_str(), name, size[0], size[1], size[2]);
  };
  add_shape("grid", entry.grid);
  add_shape("block", entry.block);
  if (entry.operation == Operation::copy) {
    return Text::format("%s, %" PRIu64 " bytes from %s to %s", text.c_str(), entry.bytes,
                        place_name(entry.from).c_str(), place_name(entry.to).c_str());
  }
  if (entry.operation != Operation::memset) return text;
  return Text::format("%s, %" PRIu64 " bytes in %s", text.c_str(), entry.bytes,
                      place_name(entry.to).c_str());
}

}  // namespace detail

inline Text operation_name(const Placement& entry, std::string_view kernel) {
  const auto end = [](Account place) { return place == kHost ? 'H' : 'D'; };
  switch (entry.operation) {
    case Operation::kernel:
    case Operation::framework_operator: break;
    case Operation::graph: return Text("GraphLaunch");
    case Operation::copy: return Text::format("Memcpy%cto%c", end(entry.from), end(entry.to));
    case Operation::memset: return Text("Memset");
    case Operation::host_function: return Text("HostFunc");
    case Operation::allocation: return Text(detail::allocation_name(entry.what));
  }
  Vec<char> safe;
  put_printable(kernel, [&](std::string_view piece) { (void)safe.append(piece); });
  return Text({safe.data(), safe.size()});
}

// It begins as TensorFlow's does. `kernel` is demangled; `owner` is "", or such as ", rank 3".
inline Text placement_line(const Placement& entry, std::string_view kernel, const char* owner) {
  return Text::format(
      "Executing op %s in device /job:localhost/replica:0/task:0/device:%s (%s%s)\n",
      operation_name(entry, kernel).c_str(), detail::place_name(entry.device).c_str(),
      detail::details(entry).c_str(), owner);
}

}  // namespace gpumem::format
