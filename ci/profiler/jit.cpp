// Registers frames as a JIT compiler does. The C++ unwinder then allocates under its own lock.
#include <cstdint>
#include <cstdio>
#include <cstdlib>

extern "C" void __register_frame(void *);

// A CIE with no instructions, an FDE for 16 bytes at address 4096, and the end.
alignas(8) static uint32_t frames[] = {12, 0, 0x78010001, 16, 20, 20, 4096, 0, 16, 0, 0};

extern "C" __attribute__((noipa)) void after_the_throw() {
  void *volatile block = malloc(1000);
  (void)block;
}

int main() {
  try {
    try {
      throw 0;
    } catch (int) {
      // Nothing is allocated between these two, so it is the throw that first meets the frames.
      __register_frame(frames);
      throw;
    }
  } catch (int) {
    after_the_throw();
  }
  puts("after_the_throw 1000 1000");
}
