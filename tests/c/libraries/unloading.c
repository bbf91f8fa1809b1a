/* A library whose destructor calls back. Opened last, it runs after hakmem's own destructors. */
void (*at_unload)(void);

__attribute__((destructor)) static void unload(void) { at_unload(); }
