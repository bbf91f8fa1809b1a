// Input for the compiler: standard templates to parse, instantiate and optimise. It is never run.
#include <map>
#include <string>
#include <vector>

std::map<std::string, int> count_words(const std::vector<std::string> &words) {
  std::map<std::string, int> counts;
  for (const auto &word : words) counts[word]++;
  return counts;
}
