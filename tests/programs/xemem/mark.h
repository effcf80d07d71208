/* An instruction that does nothing, and at which the plugin in ../instructions takes its counts. */
#pragma once

/* nopl 0x5ce05ce0(%rax) */
#define MARK_AMD64 0x0f, 0x1f, 0x80, 0xe0, 0x5c, 0xe0, 0x5c
/* movz xzr, #0x5ce0 */
#define MARK_ARM64 0x1f, 0x9c, 0x8b, 0xd2

#define MARK_TEXT(...) #__VA_ARGS__
#define MARK_EMIT(...) __asm__ volatile(".byte " MARK_TEXT(__VA_ARGS__)::: "memory")
#ifdef __x86_64__
#define MARK() MARK_EMIT(MARK_AMD64)
#else
#define MARK() MARK_EMIT(MARK_ARM64)
#endif
