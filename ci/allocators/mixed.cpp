// Mixes an allocator's own calls with the standard ones. OWN_MALLOC and OWN_FREE name them.
#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <new>

extern "C" void *OWN_MALLOC(std::size_t size, int no_flags);
extern "C" void OWN_FREE(void *block, int no_flags);

void *own_malloc(std::size_t size) { return OWN_MALLOC(size, 0); }
void own_free(void *block) { OWN_FREE(block, 0); }
// A function's address in the program's data, which the loader fills in apart from its calls.
void (*volatile pointer_to_free)(void *, int) = OWN_FREE;

int main() {
  void *(*volatile sources[])(std::size_t) = {std::malloc, operator new, own_malloc};
  void (*volatile sinks[])(void *) = {std::free, operator delete, own_free,
                                      [](void *block) { pointer_to_free(block, 0); }};
  for (std::size_t size : {1, 100, 5000, 300000, 40000000})
    for (auto source : sources)
      for (auto sink : sinks) sink(std::memset(source(size), 1, size));
  // This keeps the C++ runtime in the link.
  return std::get_new_handler() != nullptr;
}
