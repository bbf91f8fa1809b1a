// Allocates in C, and names no function of hakmem.
package main

// #cgo pkg-config: hakmem
// #include <stdlib.h>
import "C"

func main() {
	for round := 0; round < 1000; round++ {
		C.free(C.malloc(8))
	}
	// Go's own exit runs no C destructor, so there would be no report.
	C.exit(0)
}
