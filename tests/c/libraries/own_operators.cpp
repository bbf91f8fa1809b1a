// A plugin that replaces plain new and delete, and shares strings with its C++ runtime.
#include <string>

#include "operators.cpp"

extern "C" void *make_string(void) {
  auto *text = new std::string;
  text->append(1000, 'x');
  return text;
}

extern "C" void drop_string(void *text) { delete static_cast<std::string *>(text); }

extern "C" void *make_block(void) { return operator new(10); }

// When this is a jump, the return address does not say which library called.
extern "C" __attribute__((optimize("O2"))) void drop_block(void *block) { operator delete(block); }
