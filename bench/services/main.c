/* service NAME [QUIET_SECONDS [SESSIONS]] starts a server on loopback, gives it a burst of clients
 * and then a light load, stops it, and prints its throughput and its memory.
 *
 * In the burst, each client opens its sessions, views each, and closes all but one in 50. */
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../workloads/common/harness.h"
#include "../workloads/common/random.h"
#include "service.h"

enum { MOST_CLIENTS = 16, KEPT_ONE_IN = 50, LEAST_RECORDS = 100, MOST_RECORDS = 3000 };
enum { QUIET_SECONDS = 15, MOST_QUIET_SECONDS = 300, MOST_BUSY_SECONDS = 120 };
enum { SAMPLES_A_SECOND = 10, MICROSECONDS = 1000000 };

static struct service service;
static pid_t server;
static uint16_t port;
static atomic_uint requests;

static double timeline[(MOST_BUSY_SECONDS + MOST_QUIET_SECONDS) * SAMPLES_A_SECOND];
static uint32_t samples;
static atomic_bool finished;

static void start_server(void) {
  port = free_port();
  if ((server = fork()) < 0) fail("cannot fork");
  if (server) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  service.serve(port);
  fail("cannot start the %s server: %m", service.name);
}

static int connect_to_server(void) {
  for (;; usleep(5000)) {
    if (waitpid(server, NULL, WNOHANG)) fail("the %s server has ended", service.name);
    int connection = try_to_connect(port);
    if (connection >= 0) return connection;
  }
}

static double server_mib(const char *field) {
  char path[32];
  snprintf(path, sizeof path, "/proc/%d/status", server);
  return mib_in(path, field);
}

static void *sample_memory(void *unused) {
  for (; !finished; usleep(MICROSECONDS / SAMPLES_A_SECOND))
    timeline[samples++] = server_mib("VmRSS:");
  return unused;
}

/* Each doubling is as likely as the next. */
static uint32_t records_of(uint64_t session) {
  return LEAST_RECORDS * pow(MOST_RECORDS / LEAST_RECORDS, next_random(&session) / 0x1p64);
}

static void *client(void *number) {
  int connection = connect_to_server();
  uint32_t first = (uintptr_t)number, step = service.clients, end = service.sessions;
  for (uint32_t i = first; i < end; i += step, requests++)
    service.open(connection, i, records_of(i));
  for (uint32_t i = first; i < end; i += step, requests++) service.view(connection, i);
  for (uint32_t i = first; i < end; i += step)
    if (i % KEPT_ONE_IN) service.close(connection, i), requests++;
  close(connection);
  return NULL;
}

/* Returns its requests a second. */
static double burst(void) {
  pthread_t clients[MOST_CLIENTS];
  uint64_t start = now_ns();
  for (uintptr_t i = 0; i < service.clients; i++) clients[i] = start_thread(client, (void *)i);
  for (uint32_t i = 0; i < service.clients; i++) pthread_join(clients[i], NULL);
  return requests * 1e9 / (now_ns() - start);
}

static void visit(int connection) {
  service.open(connection, service.sessions, 10);
  service.close(connection, service.sessions);
}

static void light_load(int connection, uint64_t seconds) {
  for (uint64_t end = now_ns() + seconds * 1000000000; now_ns() < end;) {
    visit(connection);
    usleep(2 * MICROSECONDS / service.quiet_rate);
  }
}

static struct service find_service(const char *name) {
  if (strcasecmp(name, WEB.name) == 0) return WEB;
  if (strcasecmp(name, REDIS.name) == 0) return REDIS;
  fail("there is no service '%s'; expected web or redis", name);
}

int main(int argc, char **argv) {
  if (argc < 2 || argc > 4) fail("expected the arguments web|redis [QUIET_SECONDS [SESSIONS]]");
  service = find_service(argv[1]);
  uint64_t quiet =
      argc > 2 ? parse_number("QUIET_SECONDS", argv[2], 0, MOST_QUIET_SECONDS) : QUIET_SECONDS;
  if (argc > 3) service.sessions = parse_number("SESSIONS", argv[3], 1, 20000);

  take_turn();
  alarm(MOST_BUSY_SECONDS + quiet - 1);
  start_server();
  int connection = connect_to_server();
  visit(connection);
  pthread_t sampler = start_thread(sample_memory, NULL);
  double throughput = burst();
  end_turn();
  light_load(connection, quiet);
  finished = true;
  pthread_join(sampler, NULL);

  printf("Throughput = %.1f requests/s\n", throughput);
  printf("Peak = %.1f MiB\n", server_mib("VmHWM:"));
  printf("Quiet = %.1f MiB\n", server_mib("VmRSS:"));
  printf("Timeline =");
  for (uint32_t i = 0; i < samples; i++) printf(" %.0f", timeline[i]);
  printf(" MiB, %d samples a second\n", SAMPLES_A_SECOND);
  kill(server, SIGKILL);
  waitpid(server, NULL, 0);
  return 0;
}
