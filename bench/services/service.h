/* A service is a server, and the requests that its clients make. */
#ifndef SERVICE_H
#define SERVICE_H

#include "connection.h"

struct service {
  const char *name;
  uint32_t clients, sessions;
  /* Requests a second while it is quiet: enough for 1,000 calls of the allocator. */
  uint32_t quiet_rate;
  /* Turns this process into the server, on that port of 127.0.0.1. Returns only on failure. */
  void (*serve)(uint16_t port);
  /* Each makes one request about a session. */
  void (*open)(int connection, uint32_t session, uint32_t records);
  void (*view)(int connection, uint32_t session);
  void (*close)(int connection, uint32_t session);
};

extern const struct service WEB, REDIS;

#endif
