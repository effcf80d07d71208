# GCC would otherwise call atomics in libgcc, which asks the C library what the CPU has.
flags += -mno-outline-atomics
