/* The sizes and live sets of every row. Changing one makes earlier figures incomparable. */
#include "patterns.h"

#define KiB *1024
#define MiB *1024 * 1024

const struct row ROWS[] = {
  /* name              scale      pattern                min size max size    live operations  step threads extra */
  {"mixed",            "small",   exec_mixed,                 16,    1039,     400,  6000000,      1, 0, 0},
  {"mixed",            "large",   exec_mixed,                 16,    1039,  100000,  4000000,      1, 0, 0},
  {"tiny-few",         "small",   replace,                     8,     256,     256, 16000000,      1, 0, 0},
  {"tiny-few",         "large",   replace,                     8,    1024,    4096, 12000000,      1, 0, 0},
  {"tiny-many",        "small",   replace,                     8,    1024,   65536,  6000000,      1, 0, 0},
  {"tiny-many",        "large",   replace,                     8,     256,  500000,  1500000,      1, 0, 0},
  {"mid",              "small",   replace,                 1 KiB, 128 KiB,      64,  5000000,      1, 0, 0},
  {"mid",              "large",   replace,                 1 KiB, 128 KiB,    4096,  3000000,      1, 0, 0},
  {"inheritance",      "small",   inheritance,                 8,    1024,    2048, 16000000,  50000, 2, 50000},
  {"inheritance",      "large",   inheritance,                 8,    1024,   65536,  9600000,  50000, 2, 50000},
  {"trees",            "small",   trees,                      16,      64,    1023, 11999790,   1023, 0, 0},
  {"trees",            "large",   trees,                      16,      64,  524287,  6291444, 524287, 0, 0},
  {"producer",         "small",   producer_consumer,          16,     256,   16384,  4194304,   1024, 2, 0},
  {"producer",         "large",   producer_consumer,          16,     256,  262144,  4194304,   1024, 2, 0},
  {"short-threads",    "small",   short_threads,              16,    1024,     100,   200000,    100, 2, 0},
  {"short-threads",    "large",   short_threads,              16,    1024,    4000,  4096000,   4000, 2, 0},
  {"realloc",          "small",   growing_realloc,             8,      64,      64,  5996544,   4096, 0, 64},
  {"realloc",          "large",   growing_realloc,         4 KiB,  64 KiB,       4,    19968,    512, 0, 128},
  {"calloc",           "small",   replace_zeroed,             16,    1024,    1024,  4000000,      1, 0, 1 MiB},
  {"calloc",           "large",   replace_zeroed,             16,    4096,   16384,  1200000,      1, 0, 64 MiB},
  {"buffers",          "small",   replace_buffers,       256 KiB,   2 MiB,       8,    24000,      1, 0, 0},
  {"buffers",          "large",   replace_buffers,       256 KiB,  16 MiB,       8,     1000,      1, 0, 0},
  {"aligned",          "small",   replace_aligned,            16,    1024,     512,  8000000,      1, 0, 32},
  {"aligned",          "large",   replace_aligned,            64,  16 KiB,    8192,  2500000,      1, 0, 512},
  {"cpp-containers",   "small",   exec_cpp_containers,         0,       0,     100,   500000,      2, 0, 0},
  {"cpp-containers",   "large",   exec_cpp_containers,         0,       0,   20000,   150000,      2, 0, 0},
  {"rust-collections", "small",   exec_rust_collections,       0,       0,     100,   500000,      2, 0, 0},
  {"rust-collections", "large",   exec_rust_collections,       0,       0,   10000,   120000,      2, 0, 0},
  {"false-sharing",    "active",  false_sharing,               8,       8,       0, 12800000,   1024, 2, 0},
  {"false-sharing",    "passive", false_sharing,               8,       8,       0, 12800000,   1024, 2, 1},
  /* The rest are not allocator-bound rows: each has a measure of its own. */
  {"live-scaling",     "1x",      replace,                     8,     256,   20000,  6000000,      1, 0, 0},
  {"live-scaling",     "10x",     replace,                     8,     256,  200000,  6000000,      1, 0, 0},
  {"thread-scaling",   "1x",      inheritance,                 8,    1024,    2000, 12000000,  50000, 4, 50000},
  {"thread-scaling",   "10x",     inheritance,                 8,    1024,   20000, 12000000,  50000, 40, 50000},
  {"latency",          "waves",   latency,                    16,    4096,   50000,   500000,  50000, 0, 0},
  {"fragmentation",    "drift",   drift,                      16,  16 KiB,       0,       32,      1, 0, 32 MiB},
  {0},
};
