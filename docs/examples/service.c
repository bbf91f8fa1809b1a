/* A web service on 127.0.0.1 that says what each page allocated, and serves its own heap profile.
 *
 *   cc -g service.c -o service $(pkg-config --cflags --libs hakmem)
 *   ./service 8080 &
 *   curl localhost:8080/hello
 *   go tool pprof -top localhost:8080/debug/pprof/heap
 */
#include <arpa/inet.h>
#include <hakmem.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char *volatile newest_page;

/* The bug: it forgets the page before. */
static void remember(const char *path) {
  newest_page = calloc(1, 1 << 20);
  if (newest_page) strcpy(newest_page, path);
}

static void respond(FILE *client, const char *path) {
  if (strcmp(path, "/debug/pprof/heap") == 0) {
    size_t size;
    void *profile = hakmem_get_heap_profile(&size);
    fprintf(client, "HTTP/1.0 %s\r\n\r\n", profile ? "200 OK" : "500 No profile");
    if (profile) fwrite(profile, 1, size, client);
    free(profile);
  } else {
    uint64_t before = hakmem_thread_allocated();
    remember(path);
    uint64_t bytes = hakmem_thread_allocated() - before;
    fprintf(client, "HTTP/1.0 200 OK\r\n\r\nthis page allocated %" PRIu64 " bytes\n", bytes);
  }
}

int main(int argc, char **argv) {
  hakmem_start_heap_profile(0);

  struct sockaddr_in address = {.sin_family = AF_INET,
                                .sin_port = htons(argc > 1 ? atoi(argv[1]) : 0),
                                .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  socklen_t len = sizeof address;
  int listener = socket(AF_INET, SOCK_STREAM, 0);
  if (bind(listener, (struct sockaddr *)&address, len) || listen(listener, 16) ||
      getsockname(listener, (struct sockaddr *)&address, &len)) {
    perror("cannot listen");
    return 1;
  }
  fprintf(stderr, "listening on 127.0.0.1:%d\n", ntohs(address.sin_port));
  signal(SIGPIPE, SIG_IGN);

  for (FILE *client; (client = fdopen(accept(listener, NULL, NULL), "r+")); fclose(client)) {
    char line[1024], path[256] = "";
    while (fgets(line, sizeof line, client) && strcmp(line, "\r\n") != 0) {
      sscanf(line, "GET %255s", path);
    }
    respond(client, path);
  }
  perror("cannot accept");
  return 1;
}
