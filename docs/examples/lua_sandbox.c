/* Runs each Lua script in a heap of its own, which holds at most the KiB given.
 *
 *   cc lua_sandbox.c $(pkg-config --cflags --libs hakmem lua5.4) -o lua_sandbox
 *   ./lua_sandbox 1024 one.lua two.lua
 */
#include <hakmem.h>
#include <lauxlib.h>
#include <lualib.h>
#include <stdio.h>
#include <stdlib.h>

/* When this fails, Lua collects its garbage and tries again before it raises an error. */
static void *allocate(void *heap, void *block, size_t old_size, size_t size) {
  (void)old_size;
  if (size == 0) return free(block), NULL;
  return block ? realloc(block, size) : hakmem_heap_malloc(heap, size);
}

/* Everything that allocates runs in a protected call. These libraries own nothing but memory. */
static int run(lua_State *lua) {
  const char *path = lua_touserdata(lua, 1);
  luaL_requiref(lua, LUA_GNAME, luaopen_base, 1);
  luaL_requiref(lua, LUA_STRLIBNAME, luaopen_string, 1);
  luaL_requiref(lua, LUA_TABLIBNAME, luaopen_table, 1);
  luaL_requiref(lua, LUA_MATHLIBNAME, luaopen_math, 1);
  if (luaL_loadfilex(lua, path, "t") != LUA_OK) return lua_error(lua);
  lua_call(lua, 0, 0);
  return 0;
}

/* NULL if the script succeeds, or else a message, which may be in the heap. */
static const char *run_in(hakmem_heap_t *heap, char *path) {
  lua_State *lua = lua_newstate(allocate, heap);
  if (!lua) return "not enough memory";
  lua_pushcfunction(lua, run);
  lua_pushlightuserdata(lua, path);
  if (lua_pcall(lua, 1, 0, 0) == LUA_OK) return NULL;
  return lua_type(lua, -1) == LUA_TSTRING ? lua_tostring(lua, -1) : "failed";
}

int main(int argc, char **argv) {
  size_t limit = argc > 2 ? strtoul(argv[1], NULL, 10) * 1024 : 0;
  if (limit == 0) return fputs("usage: lua_sandbox KIB SCRIPT...\n", stderr), 2;
  int status = 0;
  for (int i = 2; i < argc; i++) {
    hakmem_heap_t *heap = hakmem_heap_new(limit);
    if (!heap) return perror("hakmem_heap_new"), 1;
    const char *error = run_in(heap, argv[i]);
    printf("%s: %s, with %zu KiB in use\n", argv[i], error ? error : "done",
           hakmem_heap_used(heap) / 1024);
    status |= error != NULL;
    /* In place of lua_close, which would free the objects one by one. */
    hakmem_heap_destroy(heap);
  }
  return status;
}
