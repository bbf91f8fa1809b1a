# Run through build.sh, from the repository's root.
OUT := target/bench
SRC := bench/workloads
CARGO_BUILD := cargo build --quiet --release --target-dir target

# -fno-builtin keeps the compiler from removing or merging the calls that are being measured.
FLAGS := -O2 -g -pthread -fno-builtin -Wall -Wextra
# Symbols are bound at start, so that the loader does no work in a timed section.
BIND_NOW := -Wl,-z,now
HEADERS := $(wildcard $(SRC)/*/*.h) bench/Makefile
HARNESS := $(OUT)/harness.o $(OUT)/allocator_check.o
LINK_C = $(CC) $(FLAGS) $(BIND_NOW) $(filter %.c %.o,$^) -o $@

.PHONY: all mixed workloads services library command rust tools
all: mixed workloads services command rust

mixed: $(addprefix $(OUT)/bench_random_mixed_,hakmem system split) tools

# What builds without Rust.
workloads: $(addprefix $(OUT)/,bench_random_mixed_system bench_random_mixed_split floor.so \
  patterns cases containers trivial)

$(OUT)/%.o: $(SRC)/common/%.c $(HEADERS)
	$(CC) $(FLAGS) -c $< -o $@

$(OUT)/bench_random_mixed_system: $(SRC)/mixed.c $(HARNESS)
	$(LINK_C) -ldl

$(OUT)/bench_random_mixed_split: $(SRC)/mixed.c $(HARNESS)
	$(LINK_C) -DSPLIT_SIZES=true -ldl

$(OUT)/bench_random_mixed_hakmem: $(SRC)/mixed.c $(HARNESS) target/release/libhakmem.so
	$(LINK_C) -DLINKED_TO_HAKMEM=true -Ltarget/release -lhakmem -Wl,-rpath,'$$ORIGIN/../release' -ldl

$(OUT)/floor.so: $(SRC)/floor.c bench/Makefile
	$(LINK_C) -shared -fPIC

$(OUT)/trivial: $(SRC)/trivial.c bench/Makefile
	$(LINK_C)

$(OUT)/patterns: $(wildcard $(SRC)/patterns/*.c) $(HARNESS)
	$(LINK_C) -lm -ldl

$(OUT)/cases: $(wildcard $(SRC)/cases/*.c) $(SRC)/patterns/blocks.c $(HARNESS)
	$(LINK_C) -lm -ldl

$(OUT)/containers: $(SRC)/containers.cpp $(HARNESS)
	$(CXX) $(FLAGS) $(BIND_NOW) $^ -o $@ -ldl

services: $(OUT)/service $(OUT)/shop.py

# Static, so that a preload reaches the server and leaves its clients alone.
$(OUT)/service: $(wildcard bench/services/*.[ch]) $(OUT)/harness.o
	$(LINK_C) -static -lm

$(OUT)/shop.py: bench/services/shop.py
	cp $< $@

# The empty recipe has make look at the file again after cargo has run.
target/release/libhakmem.so: library ;

# One package at a time, so that no other package's features reach the library.
library:
	$(CARGO_BUILD) -p hakmem-preload

command:
	$(CARGO_BUILD) -p hakmem-cli

tools:
	$(CARGO_BUILD) -p hakmem-bench --bin hakmem-bench --bin summarize

# Each Rust program once for each global allocator, as PROGRAM_ALLOCATOR.
rust:
	set -e; for allocator in system hakmem mimalloc; do \
	  cargo build --quiet --release --manifest-path bench/rust/Cargo.toml --target-dir $(OUT)/rust \
	    --features "$${allocator#system}"; \
	  for program in collections tokio; do \
	    ln -f $(OUT)/rust/release/$$program $(OUT)/$${program}_$$allocator; \
	  done; \
	done
