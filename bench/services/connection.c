#include "connection.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

#include "../workloads/common/harness.h"

static struct sockaddr_in loopback(uint16_t port) {
  return (struct sockaddr_in){
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

uint16_t free_port(void) {
  struct sockaddr_in address = loopback(0);
  socklen_t size = sizeof address;
  int probe = socket(AF_INET, SOCK_STREAM, 0);
  if (bind(probe, (void *)&address, size) || getsockname(probe, (void *)&address, &size))
    fail("no free port on loopback");
  close(probe);
  return ntohs(address.sin_port);
}

int try_to_connect(uint16_t port) {
  struct sockaddr_in address = loopback(port);
  int connection = socket(AF_INET, SOCK_STREAM, 0);
  setsockopt(connection, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
  if (connect(connection, (void *)&address, sizeof address) == 0) return connection;
  close(connection);
  return -1;
}

void exchange(int connection, const char *request, size_t length, const char *start,
              const char *end) {
  if (send(connection, request, length, MSG_NOSIGNAL) != (ssize_t)length)
    fail("the server took no request");
  char reply[1 << 18];
  size_t received = 0, start_length = strlen(start), end_length = strlen(end);
  while (received < end_length || memcmp(reply + received - end_length, end, end_length)) {
    ssize_t count = read(connection, reply + received, sizeof reply - received);
    if (count <= 0) fail("the server's reply broke off");
    received += count;
    if (received >= start_length && memcmp(reply, start, start_length))
      fail("the server answered '%.*s'", received < 40 ? (int)received : 40, reply);
  }
}
