/* Built with two sizes of FRAME, which give the same addresses and different unwinding rules. */
void in_plugin(void (*then)(void)) {
  volatile char frame[FRAME];
  frame[0] = 0;
  then();
}
