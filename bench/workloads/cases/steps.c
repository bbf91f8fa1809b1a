#include <semaphore.h>
#include <unistd.h>

#include "cases.h"

void churn(uint32_t max_size, uint32_t replacements, uint64_t seed) {
  enum { LIVE = 256 };
  char *slots[LIVE] = {0};
  while (replacements--) {
    uint64_t random = next_random(&seed);
    char **slot = &slots[random % LIVE];
    free(*slot);
    *slot = checked(malloc(1 + pick_index(random, max_size)));
    **slot = MARK;
  }
  for (int i = 0; i < LIVE; i++) free(slots[i]);
}

static void (*sleepers_work)(uint64_t number);
static sem_t worked;

static void *work_and_sleep(void *number) {
  sleepers_work((uintptr_t)number);
  sem_post(&worked);
  pause();
  return NULL;
}

void leave_sleepers(uint32_t count, void (*work)(uint64_t number)) {
  sleepers_work = work;
  sem_init(&worked, 0, 0);
  for (uintptr_t i = 0; i < count; i++) start_thread(work_and_sleep, (void *)i);
  while (count--) sem_wait(&worked);
}
