/* New code pages. An emulator has no instruction cache, so there these cases check permissions and
 * traps; on hardware they also check the kernel's cache maintenance. */
#include "arch/arch.h"
#include "arm64.h"
#include "test.h"

#define ROUNDS 32

static int call(void *code)
{
	return ((int (*)(void))code)();
}

/* The program cleans nothing at the mapped address, and the frames are those of the last round. */
TEST(code, from_a_file_needs_no_maintenance_by_the_program)
{
	uint32_t words[2];

	for (int round = 0; round < ROUNDS; round++) {
		int file = temp_file(0);
		void *code;

		arch_emit_return(words, round);
		EQ(write(file, words, sizeof(words)), sizeof(words));
		code = OK(mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0));
		EQ(call(code), round);
		OK(munmap(code, PAGE));
		close(file);
	}
}

static void *call_on_core(void *index_and_code)
{
	void **arguments = index_and_code;

	pin_to_nth_core((long)arguments[0]);
	return (void *)(long)call(arguments[1]);
}

TEST(code, rewritten_on_one_core_runs_on_the_others)
{
	char *code = map_anonymous(PAGE, PROT_NONE);

	for (long round = 0; round < ROUNDS; round++) {
		OK(mprotect(code, PAGE, PROT_READ | PROT_WRITE));
		arch_emit_return(code, round);
		OK(mprotect(code, PAGE, PROT_READ | PROT_EXEC));
		EQ(join(spawn(call_on_core, (void *[]){(void *)round, code})), round);
	}
	OK(munmap(code, PAGE));
}

TEST(code, in_a_copied_page_keeps_its_neighbours)
{
	uint32_t words[4];
	int file = temp_file(0);
	uint32_t *code;

	arch_emit_return(words, 1);
	arch_emit_return(words + 2, 2);
	EQ(write(file, words, sizeof(words)), sizeof(words));
	code = OK(mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE, file, 0));
	EQ(call(code), 1);
	arch_emit_return(code, 3);
	EQ(call(code), 3);
	EQ(call(code + 2), 2);
	OK(munmap(code, PAGE));
	close(file);
}

INSTRUCTION(clean_and_invalidate, "dc cvau, x0\ndc civac, x0\ndsb ish\nic ivau, x0\ndsb ish\nisb")
INSTRUCTION(zero_block, "dc zva, x0")

TEST(code, program_may_maintain_caches)
{
	size_t block_size = 4 << (READ_REGISTER(dczid_el0) & 0x1f);
	char *page = map_filled(PAGE, 1);

	EQ(fault_of(zero_block, page).si_signo, 0);
	CHECK(all_bytes(page, block_size, 0) && page[block_size] == 1);
	OK(mprotect(page, PAGE, PROT_READ));
	EQ(fault_of(clean_and_invalidate, page).si_signo, 0);
	EQ(fault_of(zero_block, page).si_signo, SIGSEGV);
	OK(munmap(page, PAGE));
}
