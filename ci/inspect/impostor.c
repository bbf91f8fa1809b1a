/* Has a mailbox, and no hakmem. Usage: impostor VERSION ANSWER [ADDRESS LENGTH] */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

static volatile struct {
  _Alignas(64) char magic[16];
  volatile void *self;
  size_t version, bell;
  struct {
    size_t request[3], asked, answered, error, address, length;
  } slots[3];
} mailbox = {.magic = "\xa0hakmem mailbox\xdd", .self = &mailbox};

int main(int argc, char **argv) {
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
  mailbox.version = atoi(argv[1]);
  fclose(fopen("ready", "w"));
  for (;; usleep(1000)) {
    for (int index = 0; index < 3; index++) {
      mailbox.slots[index].address = argc > 4 ? strtoul(argv[3], NULL, 0) : (size_t)argv[2];
      mailbox.slots[index].length = argc > 4 ? strtoul(argv[4], NULL, 0) : strlen(argv[2]);
      mailbox.slots[index].answered = mailbox.slots[index].asked;
    }
  }
}
