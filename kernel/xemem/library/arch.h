/* All that the library needs from an architecture. Each directory under arch/ implements it. */
#ifndef XEMEM_ARCH_H
#define XEMEM_ARCH_H

/* Returns the result, or a negated error number. */
long arch_syscall(long number, const long arguments[6]);

#endif
