/* Blocking TCP connections on loopback. */
#ifndef CONNECTION_H
#define CONNECTION_H

#include <stddef.h>
#include <stdint.h>

uint16_t free_port(void);

/* Returns -1 if nothing listens there. */
int try_to_connect(uint16_t port);

/* Sends a request and reads up to the reply's `end`. Fails unless the reply has that `start`. */
void exchange(int connection, const char *request, size_t length, const char *start,
              const char *end);

#endif
