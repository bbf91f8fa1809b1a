/* Keeps the fast paths together, and the cold helpers out of their way. */
SECTIONS {
  .text.unlikely : { *(.text.unlikely .text.unlikely.*) }
  .text.hot : ALIGN(4096) { *(.text.hot) *(.text.hot.*) }
} INSERT BEFORE .text;
