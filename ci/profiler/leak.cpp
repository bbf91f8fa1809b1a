// Leaks 3 MiB through operator new, and holds 5 MiB in a global until its destructor runs.
#include <stdexcept>
#include <vector>

namespace shop {
struct Till {
  static __attribute__((noipa)) char *forget() {
    char *volatile block = new char[3 << 20];
    return block;
  }
};
}  // namespace shop

std::vector<char> freed_at_exit(5 << 20);

int main() {
  try {
    throw std::runtime_error("the unwinder is in use");
  } catch (const std::exception &) {
    return shop::Till::forget() == nullptr;
  }
}
