// C++ containers through new and delete: a table of records that are built, copied and replaced.
#include <list>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "common/harness.h"
#include "common/random.h"

namespace {

// Each container is short, so that the time goes to its nodes and not to searching it.
struct Record {
  std::string name;
  std::vector<uint64_t> values;
  std::list<uint64_t> history;
  std::map<int, uint64_t> ordered;
  std::unordered_map<int, uint64_t> hashed;
};

std::shared_ptr<Record> make_record(uint64_t random) {
  auto record = std::make_shared<Record>();
  // Too long for the string's inline buffer.
  record->name.assign(32 + random % 32, 'x');
  for (int i = 0; i < 4; i++) {
    record->values.push_back(random);
    record->history.push_back(random);
    record->ordered.emplace(i, random);
    record->hashed.emplace(i, random);
  }
  return record;
}

void churn(uint32_t live, uint64_t operations) {
  uint64_t state = 1;
  std::vector<std::shared_ptr<Record>> table(live);
  for (auto &entry : table) entry = make_record(next_random(&state));
  for (uint64_t done = 0; done < operations; done += 2) {
    auto record = make_record(next_random(&state));
    table[pick_index(next_random(&state), live)] = std::make_shared<Record>(*record);
  }
}

}  // namespace

int main(int argc, char **argv) {
  if (argc != 3) fail("expected the arguments OPERATIONS LIVE");
  uint64_t operations = parse_number("OPERATIONS", argv[1], 1, UINT32_MAX);
  uint32_t live = parse_number("LIVE", argv[2], 1, 1 << 24);
  require_allocator(false);
  uint64_t start = now_ns();
  churn(live, operations);
  report_throughput(operations, live, now_ns() - start);
}
