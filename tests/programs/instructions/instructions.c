/*
 * A plugin for QEMU that counts each CPU's instructions. Whenever the guest executes a mark, it
 * adds the counts to the file that "output=PATH" names, as a JSON list on one line.
 */
#include "../xemem/mark.h"
#include "plugin.h"

#include <err.h>
#include <stdio.h>
#include <string.h>

int qemu_plugin_version = PLUGIN_INTERFACE_VERSION;

static const unsigned char amd64_mark[] = {MARK_AMD64}, arm64_mark[] = {MARK_ARM64};
static const unsigned char *mark = amd64_mark;
static size_t mark_size = sizeof(amd64_mark);
static struct counter executed;
static FILE *output;

static void on_mark(unsigned cpu, void *unused)
{
	for (int i = 0; i < qemu_plugin_num_vcpus(); i++)
		fprintf(output, "%c%lu", i ? ',' : '[', qemu_plugin_u64_get(executed, i));
	fputs("]\n", output);
	fflush(output);
}

static void on_translation(uint64_t plugin, struct block *block)
{
	size_t length = qemu_plugin_tb_n_insns(block);

	qemu_plugin_register_vcpu_tb_exec_inline_per_vcpu(block, PLUGIN_INLINE_ADD, executed,
							  length);
	for (size_t i = 0; i < length; i++) {
		struct instruction *instruction = qemu_plugin_tb_get_insn(block, i);
		unsigned char bytes[16];

		if (qemu_plugin_insn_data(instruction, bytes, sizeof(bytes)) == mark_size &&
		    !memcmp(bytes, mark, mark_size))
			qemu_plugin_register_vcpu_insn_exec_cb(instruction, on_mark,
							       PLUGIN_READS_NO_REGISTERS, NULL);
	}
}

int qemu_plugin_install(uint64_t plugin, const struct emulator *emulator, int argc, char **argv)
{
	static const char option[] = "output=";

	if (argc != 1 || strncmp(argv[0], option, strlen(option))) {
		warnx("the instruction counter takes one argument, output=PATH");
		return -1;
	}
	output = fopen(argv[0] + strlen(option), "we");
	if (!output) {
		warn("%s", argv[0]);
		return -1;
	}
	if (!strcmp(emulator->target_name, "aarch64")) {
		mark = arm64_mark;
		mark_size = sizeof(arm64_mark);
	}
	executed.board = qemu_plugin_scoreboard_new(sizeof(uint64_t));
	qemu_plugin_register_vcpu_tb_trans_cb(plugin, on_translation);
	return 0;
}
