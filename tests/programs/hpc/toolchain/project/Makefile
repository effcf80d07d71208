# A program and a shared library, for "make -j2" to build and run inside a container.
CC := gcc
CFLAGS := -O2 -Wall -Werror -fPIC -pipe
VPATH := $(dir $(MAKEFILE_LIST))

.PHONY: run
run: primes
	./primes

primes: main.o libsieve.so
	$(CC) -o $@ main.o -L. -lsieve -Wl,-rpath,'$$ORIGIN'

libsieve.so: sieve.o
	$(CC) -shared -o $@ $^

main.o sieve.o: sieve.h
