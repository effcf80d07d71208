/* Where exec puts the parts of an address space. */
#include <elf.h>
#include <sys/auxv.h>
#include <sys/personality.h>

#include "scratch.h"

#define REPORT 100

enum part { STACK, HEAP, MAPPING, VDSO, PROGRAM, PARTS };

struct layout {
	uintptr_t of[PARTS];
};

ROLE(report_layout)
{
	struct layout layout = {{
		[STACK] = (uintptr_t)argv,
		[HEAP] = RAW(brk, 0L),
		[MAPPING] = (uintptr_t)map_anonymous(PAGE, PROT_NONE),
		[VDSO] = getauxval(AT_SYSINFO_EHDR),
		[PROGRAM] = getauxval(AT_ENTRY),
	}};

	EQ(write(REPORT, &layout, sizeof(layout)), sizeof(layout));
}

static struct layout layout_after_exec(unsigned long persona)
{
	struct layout layout;
	int ends[2];

	OK(pipe(ends));
	FORK(child)
	{
		OK(personality(persona));
		EQ(personality(0xffffffff), persona);
		OK(dup2(ends[1], REPORT));
		BECOME(report_layout);
	}
	EXITS(child, 0);
	close(ends[1]);
	EQ(read(ends[0], &layout, sizeof(layout)), sizeof(layout));
	close(ends[0]);
	return layout;
}

static bool is_position_independent(void)
{
	extern const Elf64_Ehdr __ehdr_start;

	return __ehdr_start.e_type == ET_DYN;
}

TEST(layout, differs_between_execs)
{
	struct layout first = layout_after_exec(PER_LINUX), other = first;

	for (int part = 0; part < (is_position_independent() ? PARTS : PROGRAM); part++) {
		/* Two draws can agree by chance. */
		for (int draws = 0; other.of[part] == first.of[part]; draws++) {
			if (draws == 3)
				FAIL("part %d is always at %#lx", part, first.of[part]);
			other = layout_after_exec(PER_LINUX);
		}
	}
}

TEST(layout, personality_fixes_addresses)
{
	struct layout first = layout_after_exec(ADDR_NO_RANDOMIZE);
	struct layout second = layout_after_exec(ADDR_NO_RANDOMIZE);

	for (int part = 0; part < PARTS; part++)
		EQ(second.of[part], first.of[part]);
}
