// SPDX-License-Identifier: GPL-2.0
/* Starting a co-kernel, by the steps in kernel/abi/src/boot.rs. */

#include <linux/io.h>
#include <linux/random.h>

#include "arch.h"
#include "enclave.h"

/* A core reports within a millisecond on hardware. A busy emulator can be far slower. */
#define READY_SECONDS 10

#define REINSTALL "install the cokernel.img that came with this skerry.ko"

int skerry_image_check(struct skerry_create *create, struct skerry_image_header *header)
{
	char *error = create->error;

	if (create->image_size < sizeof(*header))
		return skerry_explain(error, -ENOEXEC,
				      "the co-kernel image has only %llu bytes: " REINSTALL,
				      create->image_size);
	if (copy_from_user(header, u64_to_user_ptr(create->image), sizeof(*header)))
		return -EFAULT;
	if (header->magic != SKERRY_IMAGE_MAGIC)
		return skerry_explain(error, -ENOEXEC, "the file is no co-kernel image: " REINSTALL);
	if (header->abi_version != SKERRY_MODULE_ABI)
		return skerry_explain(error, -EPROTO,
				      "the co-kernel has ABI version %u and the module %u: " REINSTALL,
				      header->abi_version, (u32)SKERRY_MODULE_ABI);
	if (header->machine != skerry_arch_machine)
		return skerry_explain(error, -ENOEXEC,
				      "the co-kernel is for ELF machine %u and the node is %u: " REINSTALL,
				      header->machine, skerry_arch_machine);
	if (header->file_size != create->image_size)
		return skerry_explain(error, -ENOEXEC,
				      "the co-kernel image has %llu bytes and should have %llu: " REINSTALL,
				      create->image_size, header->file_size);
	if (header->memory_size < header->file_size ||
	    header->memory_size > SKERRY_BLOCK_SIZE - SKERRY_IMAGE_OFFSET)
		return skerry_explain(error, -ENOEXEC,
				      "the co-kernel image claims an impossible %llu bytes of memory: " REINSTALL,
				      header->memory_size);
	return 0;
}

static int load(struct skerry_enclave *enclave, struct skerry_create *create,
		const struct skerry_image_header *header)
{
	void *block = phys_to_virt(enclave->grant.blocks[0]->info.address);
	struct skerry_control *control = block + SKERRY_CONTROL_OFFSET;

	if (copy_from_user(block + SKERRY_IMAGE_OFFSET, u64_to_user_ptr(create->image),
			   header->file_size))
		return -EFAULT;
	skerry_arch_describe(control);
	skerry_clock_start(&enclave->clock, control);
	get_random_bytes(control->seed, sizeof(control->seed));
	control->filter_length = enclave->filter_length;
	memcpy(control->filter, enclave->filter, enclave->filter_length * sizeof(*enclave->filter));

	scoped_guard(spinlock_irq, &enclave->lock) {
		/* The node began to shut down while the enclave was being made. */
		if (enclave->stopped)
			return -ESHUTDOWN;
		enclave->control = control;
		skerry_log_locked(enclave, "starting: cores %u, first CPU %u, memory %llu MiB",
				  enclave->grant.core_count, enclave->grant.cores[0]->info.cpu,
				  BLOCKS_TO_MIB(enclave->grant.block_count));
	}
	enclave->doorbell = skerry_arch_doorbell_request(&control->doorbell, skerry_doorbell, enclave);
	if (enclave->doorbell < 0)
		return skerry_explain(create->error, enclave->doorbell,
				      "no interrupt is free for the enclave's doorbell: end another enclave");
	enclave->partition.grant = &enclave->grant;
	enclave->partition.control = control;
	if (skerry_hosts_guest(enclave) && skerry_guest_prepare(enclave))
		return -ENOMEM;
	return skerry_arch_partition_create(&enclave->partition, header->memory_size, create->error);
}

static int start_core(struct skerry_enclave *enclave, u32 index)
{
	unsigned int cpu = enclave->grant.cores[index]->info.cpu;
	long status;

	/* Even a core that does not seem to start must be stopped afterwards. */
	enclave->cores_started++;
	status = skerry_arch_cpu_start(cpu, &enclave->partition, index);
	if (!status)
		status = wait_event_killable_timeout(enclave->wait,
						     READ_ONCE(enclave->cores_ready) > index ||
						     READ_ONCE(enclave->stopped),
						     READY_SECONDS * HZ);

	guard(spinlock_irq)(&enclave->lock);
	skerry_up_drain_locked(enclave);
	if (status < 0)
		skerry_crash_locked(enclave, "starting CPU %u failed with error %ld", cpu, status);
	else if (enclave->cores_ready <= index)
		skerry_crash_locked(enclave, "CPU %u did not report within %d s", cpu, READY_SECONDS);
	return enclave->stopped ? -EIO : 0;
}

static int add_block(struct skerry_enclave *enclave, const struct skerry_block *block)
{
	struct skerry_message message = {
		.kind = SKERRY_DOWN_ADD_BLOCK,
		.args = { block->info.address, block->info.node },
	};

	return skerry_send(enclave, NULL, &message);
}

/* After a failure the caller ends the enclave, which undoes whatever was done here. */
int skerry_boot(struct skerry_enclave *enclave, struct skerry_create *create,
		const struct skerry_image_header *header)
{
	int status = load(enclave, create, header) ?: start_core(enclave, 0);
	u32 i;

	for (i = 1; i < enclave->grant.block_count && !status; i++)
		status = add_block(enclave, enclave->grant.blocks[i]);
	for (i = 1; i < enclave->grant.core_count && !status; i++)
		status = start_core(enclave, i);

	guard(spinlock_irq)(&enclave->lock);
	if (!enclave->stopped)
		return status;
	return skerry_explain(create->error, -EIO,
			      "the co-kernel did not boot: %.160s: see `skerry log %llu`",
			      enclave->info.reason, enclave->info.id);
}
