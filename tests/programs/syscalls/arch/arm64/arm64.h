/* What the arm64 files share. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/auxv.h>

/* Lets the assembler take instructions that the compiler itself must not use. */
#define EXTENSIONS                                                                               \
	".arch armv8.8-a+crypto+sha3+sm4+fp16+fp16fml+rng+memtag+sme+f32mm+f64mm+sve2+sve2-aes+" \
	"sve2-sha3+sve2-sm4+sve2-bitperm\n"

#define READ_REGISTER(name)                                        \
	({                                                         \
		uint64_t value_;                                   \
		__asm__ volatile("mrs %0, " #name : "=r"(value_)); \
		value_;                                            \
	})

/* Defines a function for fault_of that runs `code`, with its argument in x0. The code may change
 * the flags, x1 to x3 and the first two vectors. */
#define INSTRUCTION(name, code)                                                         \
	static void name(void *argument)                                                \
	{                                                                               \
		__asm__ volatile(EXTENSIONS "mov x0, %0\n" code                         \
				 :                                                      \
				 : "r"(argument)                                        \
				 : "x0", "x1", "x2", "x3", "v0", "v1", "cc", "memory"); \
	}

static inline bool has_sve(void)
{
	return getauxval(AT_HWCAP) & HWCAP_SVE;
}

/* The record with this magic number in a handler's context, or NULL. */
void *frame_record(void *context, uint32_t magic);
