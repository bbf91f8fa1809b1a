// Work for the compiler, and then for new and delete: maps built in threads, merged in another.
#include <future>
#include <iostream>
#include <map>
#include <random>
#include <string>
#include <vector>

using Index = std::map<std::string, std::vector<int>>;

static Index build(unsigned seed) {
  std::mt19937 random(seed);
  Index index;
  for (int i = 0; i < 50000; i++) {
    std::string word(random() % 200, 'a');
    index[word + std::to_string(random() % 100)].push_back(i);
  }
  return index;
}

int main() {
  std::vector<std::future<Index>> parts;
  for (unsigned seed = 0; seed < 6; seed++) parts.push_back(std::async(std::launch::async, build, seed));
  Index all;
  for (auto &part : parts) {
    for (auto &[word, places] : part.get()) all[word].insert(all[word].end(), places.begin(), places.end());
  }
  for (auto &[word, places] : all) std::cout << word.size() << ' ' << places.size() << ' ' << places.back() << '\n';
}
