/* Redis as a store of sessions, each a hash with a field for each record. */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "../workloads/common/harness.h"
#include "../workloads/common/random.h"
#include "service.h"

static void serve(uint16_t port) {
  char number[8];
  snprintf(number, sizeof number, "%u", port);
  /* Debian's Redis is linked to jemalloc, so glibc's malloc too has to be preloaded. */
  const char *preloads = getenv("LD_PRELOAD");
  if (!preloads || !*preloads) setenv("LD_PRELOAD", "libc.so.6", true);
  execl("/usr/bin/redis-server", "redis-server", "--bind", "127.0.0.1", "--port", number, "--save",
        "", "--logfile", "/dev/null", NULL);
}

/* The answer to PING marks the end of a reply, which then needs no parsing. */
#define PING "PING\r\n"
static const char PONG[] = "+PONG\r\n";

static void open_session(int connection, uint32_t session, uint32_t records) {
  char *text;
  size_t length;
  FILE *request = open_memstream(&text, &length);
  if (!request) fail("out of memory");
  fprintf(request, "*%u\r\n$4\r\nHSET\r\n$9\r\ns%08u\r\n", 2 + 2 * records, session);
  uint64_t state = session;
  for (uint32_t i = 0; i < records; i++) {
    int size = 16 + pick_index(next_random(&state), 32 << i % 5);
    fprintf(request, "$6\r\n%06u\r\n$%d\r\n%*s\r\n", i, size, size, "");
  }
  fputs(PING, request);
  if (fclose(request)) fail("out of memory");
  exchange(connection, text, length, ":", PONG);
  free(text);
}

static void command(int connection, const char *format, uint32_t session, const char *start) {
  char text[64];
  exchange(connection, text, snprintf(text, sizeof text, format, session), start, PONG);
}

static void view(int connection, uint32_t session) {
  command(connection, "HRANDFIELD s%08u 100 WITHVALUES\r\n" PING, session, "*");
}

static void close_session(int connection, uint32_t session) {
  command(connection, "DEL s%08u\r\n" PING, session, ":1");
}

const struct service REDIS = {"redis", 4, 1200, 100, serve, open_session, view, close_session};
