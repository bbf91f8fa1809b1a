/* Keeps the fast paths together, and the cold helpers out of their way. Each fast path has a
 * section of its own, so that it starts a cache line. */
SECTIONS {
  .text.unlikely : { *(.text.unlikely .text.unlikely.*) }
  .text.hot : ALIGN(4096) SUBALIGN(64) { *(.text.hot.c.*) *(.text.hot.cpp*) *(.text.hot .text.hot.*) }
} INSERT BEFORE .text;
