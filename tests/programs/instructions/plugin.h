/* The part of QEMU's plugin interface, version 4, that we use. Debian packages no header for it. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define PLUGIN_INTERFACE_VERSION 4
#define PLUGIN_INLINE_ADD 0
#define PLUGIN_READS_NO_REGISTERS 0

struct block;
struct instruction;
struct scoreboard;

/* A 64-bit field of which each CPU has a copy. */
struct counter {
	struct scoreboard *board;
	size_t offset;
};

struct emulator {
	const char *target_name;
	/* More follows. */
};

int qemu_plugin_num_vcpus(void);
struct scoreboard *qemu_plugin_scoreboard_new(size_t size);
uint64_t qemu_plugin_u64_get(struct counter counter, unsigned cpu);
size_t qemu_plugin_tb_n_insns(const struct block *block);
struct instruction *qemu_plugin_tb_get_insn(const struct block *block, size_t index);
size_t qemu_plugin_insn_data(const struct instruction *instruction, void *to, size_t room);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t plugin, void (*call)(uint64_t, struct block *));
void qemu_plugin_register_vcpu_tb_exec_inline_per_vcpu(struct block *block, int operation,
						       struct counter counter, uint64_t operand);
void qemu_plugin_register_vcpu_insn_exec_cb(struct instruction *instruction,
					    void (*call)(unsigned cpu, void *data), int flags,
					    void *data);
