// SPDX-License-Identifier: GPL-2.0
/*
 * What the device tree or ACPI says of PSCI and the GIC. Linux's drivers have read the same, but
 * export none of it.
 */

#include <linux/acpi.h>
#include <linux/of.h>
#include <linux/of_address.h>
#include <linux/of_irq.h>

#include "arm64.h"

#define for_each_madt_entry(entry, madt) \
	for (entry = (void *)(madt) + sizeof(struct acpi_table_madt); \
	     (void *)(entry + 1) <= (void *)(madt) + (madt)->length && entry->length; \
	     entry = (void *)entry + entry->length)

long skerry_psci(u32 function, u64 first, u64 second, u64 third)
{
	struct arm_smccc_res result;

	if (skerry_machine.psci_by_hvc)
		arm_smccc_hvc(function, first, second, third, 0, 0, 0, 0, &result);
	else
		arm_smccc_smc(function, first, second, third, 0, 0, 0, 0, &result);
	return (s32)result.a0;
}

static void mark_wired(u32 first, u32 count)
{
	if (first < SPI_END)
		bitmap_set(skerry_machine.wired_spis, first, min(count, SPI_END - first));
}

static struct device_node *tree_gic(void)
{
	return to_of_node(skerry_machine.gic_domain->fwnode);
}

static bool tree_read_psci(void)
{
	struct device_node *psci __free(device_node) =
		of_find_compatible_node(NULL, NULL, "arm,psci-1.0") ?:
		of_find_compatible_node(NULL, NULL, "arm,psci-0.2");

	skerry_machine.psci_by_hvc = of_property_match_string(psci, "method", "hvc") >= 0;
	return of_device_is_available(psci);
}

static void tree_read_gic(void)
{
	struct of_phandle_args interrupt;
	struct resource distributor;
	struct device_node *node;
	u32 first, count;
	int i;

	if (!of_address_to_resource(tree_gic(), 0, &distributor))
		skerry_machine.distributor_address = distributor.start;
	for_each_node_with_property(node, "compatible") {
		for (i = 0; !of_irq_parse_one(node, i, &interrupt); i++) {
			if (interrupt.np == tree_gic() && interrupt.args[0] == TREE_SPI)
				mark_wired(FIRST_SPI + interrupt.args[1], 1);
			of_node_put(interrupt.np);
		}
	}
	/* These are handed out as MSIs. */
	for (i = 0; !of_property_read_u32_index(tree_gic(), "mbi-ranges", i, &first) &&
		    !of_property_read_u32_index(tree_gic(), "mbi-ranges", i + 1, &count); i += 2)
		mark_wired(first, count);
}

static phys_addr_t tree_redistributor(u64 affinity)
{
	phys_addr_t found = 0;
	struct resource region;
	u32 i, regions = 1;
	u64 stride = 0;

	of_property_read_u32(tree_gic(), "#redistributor-regions", &regions);
	of_property_read_u64(tree_gic(), "redistributor-stride", &stride);
	for (i = 1; i <= regions && !found && !of_address_to_resource(tree_gic(), i, &region); i++)
		found = skerry_gic_search(region.start, resource_size(&region), stride, affinity);
	return found;
}

static bool acpi_read_psci(void)
{
	skerry_machine.psci_by_hvc = acpi_gbl_FADT.arm_boot_flags & ACPI_FADT_PSCI_USE_HVC;
	return acpi_gbl_FADT.arm_boot_flags & ACPI_FADT_PSCI_COMPLIANT;
}

/* Linux maps the SPIs of ACPI's devices as it finds them, with or without a driver. */
static void acpi_read_gic(void)
{
	struct acpi_subtable_header *entry;
	struct acpi_table_header *madt;

	if (ACPI_FAILURE(acpi_get_table(ACPI_SIG_MADT, 0, &madt)))
		return;
	for_each_madt_entry(entry, madt) {
		struct acpi_madt_generic_distributor *distributor = (void *)entry;
		struct acpi_madt_generic_msi_frame *frame = (void *)entry;

		if (entry->type == ACPI_MADT_TYPE_GENERIC_DISTRIBUTOR)
			skerry_machine.distributor_address = distributor->base_address;
		if (entry->type == ACPI_MADT_TYPE_GENERIC_MSI_FRAME)
			mark_wired(frame->spi_base, frame->spi_count);
	}
	acpi_put_table(madt);
}

/* The table lists either regions of redistributors, or one with each CPU. */
static phys_addr_t acpi_redistributor(u64 affinity)
{
	struct acpi_subtable_header *entry;
	struct acpi_table_header *madt;
	phys_addr_t found = 0;

	if (ACPI_FAILURE(acpi_get_table(ACPI_SIG_MADT, 0, &madt)))
		return 0;
	for_each_madt_entry(entry, madt) {
		struct acpi_madt_generic_redistributor *region = (void *)entry;
		struct acpi_madt_generic_interrupt *cpu = (void *)entry;

		if (entry->type == ACPI_MADT_TYPE_GENERIC_REDISTRIBUTOR)
			found = skerry_gic_search(region->base_address, region->length, 0, affinity);
		if (entry->type == ACPI_MADT_TYPE_GENERIC_INTERRUPT && cpu->arm_mpidr == affinity)
			found = cpu->gicr_base_address;
		if (found)
			break;
	}
	acpi_put_table(madt);
	return found;
}

/* Linux built without ACPI makes acpi_disabled a constant, so those calls are left out. */
int skerry_firmware_read(char *error)
{
	if (!(acpi_disabled ? tree_read_psci() : acpi_read_psci()))
		return skerry_explain(error, -EOPNOTSUPP,
				      "the firmware does not start CPUs by PSCI 0.2 or later: update it, or use another machine");
	skerry_machine.gic_domain = skerry_gic_domain();
	if (!skerry_machine.gic_domain)
		return skerry_explain(error, -EOPNOTSUPP,
				      "the interrupt controller is no GICv3 or GICv4: use another machine, or gic-version=3 in QEMU");
	if (acpi_disabled)
		tree_read_gic();
	else
		acpi_read_gic();
	if (!skerry_machine.distributor_address)
		return skerry_explain(error, -ENODEV,
				      "the firmware does not say where the GIC's distributor is: update it");
	return 0;
}

/* Returns the address of the redistributor of the CPU with @affinity, or 0. */
phys_addr_t skerry_firmware_redistributor(u64 affinity)
{
	return acpi_disabled ? tree_redistributor(affinity) : acpi_redistributor(affinity);
}
