#include "cc/table/records.h"

#include <algorithm>
#include <cstring>

#include "cc/base/status.h"

namespace shardwise {
namespace {

constexpr int64_t kChildren = 4;

}  // namespace

absl::Status Records::Reserve(int64_t count, const MemorySource& memory) {
  SW_RETURN_IF_ERROR(index_.Reserve(count, memory));
  if (keeps_times_) {
    SW_RETURN_IF_ERROR(heap_.Reserve(count, memory));
    SW_RETURN_IF_ERROR(places_.Reserve(count, memory));
  }
  return data_.Reserve(count, memory);
}

uint32_t Records::Add(int64_t key, int64_t time) noexcept {
  const uint32_t number = index_.Add(key);
  if (keeps_times_) Settle({time, number}, number, size());
  return number;
}

void Records::Remove(uint32_t number) noexcept {
  const auto last = static_cast<uint32_t>(size() - 1);
  if (keeps_times_) {
    if (const uint32_t hole = places_.at<uint32_t>(number); hole != last) {
      Settle(node(last), hole, last);
    }
    if (number != last) {
      const uint32_t place = places_.at<uint32_t>(number) = places_.at<uint32_t>(last);
      node(place).number = number;
    }
  }
  if (number != last) std::memcpy(data_[number], data_[last], data_.record_bytes());
  index_.Remove(number);
}

void Records::SetTime(uint32_t number, int64_t time) noexcept {
  if (keeps_times_) Settle({time, number}, places_.at<uint32_t>(number), size());
}

bool Records::Before(const Node& a, const Node& b) const {
  return a.time != b.time ? a.time < b.time : index_.key(a.number) < index_.key(b.number);
}

void Records::Settle(Node moving, int64_t place, int64_t size) {
  const auto fill_hole = [&](const Node& with) {
    node(place) = with;
    places_.at<uint32_t>(with.number) = static_cast<uint32_t>(place);
  };
  while (place > 0 && Before(moving, node((place - 1) / kChildren))) {
    fill_hole(node((place - 1) / kChildren));
    place = (place - 1) / kChildren;
  }
  for (int64_t first = 0; (first = kChildren * place + 1) < size;) {
    int64_t least = first;
    for (int64_t child = first + 1; child < std::min(first + kChildren, size); ++child) {
      if (Before(node(child), node(least))) least = child;
    }
    if (!Before(node(least), moving)) break;
    fill_hole(node(least));
    place = least;
  }
  fill_hole(moving);
}

}  // namespace shardwise
