/* A Flask app on Waitress, with a thread for each client. */
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "../workloads/common/harness.h"
#include "service.h"

static void serve(uint16_t port) {
  char self[PATH_MAX] = {0}, listen[32];
  /* The build puts shop.py beside this program. */
  if (readlink("/proc/self/exe", self, sizeof self - 1) < 0) return;
  setenv("PYTHONPATH", dirname(self), true);
  snprintf(listen, sizeof listen, "--listen=127.0.0.1:%u", port);
  setenv("PYTHONMALLOC", "malloc", false);
  setenv("PYTHONHASHSEED", "1", false);
  execl("/usr/bin/python3", "/usr/bin/python3", "-m", "waitress", listen, "--threads=16", "shop:app",
        NULL);
}

static void request(int connection, const char *method, uint32_t session, uint32_t records) {
  char text[128];
  int length =
      snprintf(text, sizeof text, "%s /sessions/%u?records=%u HTTP/1.1\r\nHost: localhost\r\n\r\n",
               method, session, records);
  exchange(connection, text, length, "HTTP/1.1 200", "</html>");
}

static void open_session(int connection, uint32_t session, uint32_t records) {
  request(connection, "PUT", session, records);
}

static void view(int connection, uint32_t session) { request(connection, "GET", session, 0); }

static void close_session(int connection, uint32_t session) {
  request(connection, "DELETE", session, 0);
}

const struct service WEB = {"web", 16, 128, 20, serve, open_session, view, close_session};
