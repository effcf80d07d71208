/* What the assembly code of every architecture uses. */

	.macro	function name
	.globl	\name
	.hidden	\name
\name:
	.endm
