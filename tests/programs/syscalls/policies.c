/* Memory and scheduling policies. */
#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/resource.h>

#include "children.h"

#define MASK_BITS 64

static unsigned long first_allowed_node(void)
{
	unsigned long nodes = 0;

	OK(syscall(SYS_get_mempolicy, NULL, &nodes, MASK_BITS, NULL, MPOL_F_MEMS_ALLOWED));
	CHECK(nodes);
	return nodes & -nodes;
}

/* Of the mapping at `address`, or of the thread if that is NULL. */
static void expect_policy(void *address, int mode, unsigned long nodes)
{
	unsigned long found_nodes = ~0UL;
	int found_mode = -1;

	OK(syscall(SYS_get_mempolicy, &found_mode, &found_nodes, MASK_BITS, address,
		   address ? MPOL_F_ADDR : 0));
	EQ(found_mode, mode);
	EQ(found_nodes, nodes);
}

TEST_IN_CHILD(policies, memory_policy_is_kept_and_inherited)
{
	unsigned long node = first_allowed_node(), none = 0;

	expect_policy(NULL, MPOL_DEFAULT, 0);
	FAILS(syscall(SYS_set_mempolicy, MPOL_BIND, &none, MASK_BITS), EINVAL);
	OK(syscall(SYS_set_mempolicy, MPOL_INTERLEAVE, &node, MASK_BITS));
	FORK(child) expect_policy(NULL, MPOL_INTERLEAVE, node);
	EXITS(child, 0);
	OK(syscall(SYS_set_mempolicy, MPOL_DEFAULT, NULL, 0));
	expect_policy(NULL, MPOL_DEFAULT, 0);
}

TEST_IN_CHILD(policies, mbind_places_a_range)
{
	unsigned long node = first_allowed_node();
	char *area = map_anonymous(2 * PAGE, PROT_READ | PROT_WRITE);
	int home = -1;

	OK(syscall(SYS_mbind, area, PAGE, MPOL_BIND, &node, MASK_BITS, 0));
	expect_policy(area, MPOL_BIND, node);
	expect_policy(area + PAGE, MPOL_DEFAULT, 0);
	write_byte(area);
	OK(syscall(SYS_get_mempolicy, &home, NULL, 0, area, MPOL_F_ADDR | MPOL_F_NODE));
	EQ(home, __builtin_ctzl(node));
	OK(munmap(area, PAGE));
	FAILS(syscall(SYS_mbind, area, PAGE, MPOL_BIND, &node, MASK_BITS, 0), EFAULT);
}

TEST_IN_CHILD(policies, sched_getattr)
{
	struct {
		uint32_t size, policy;
		uint64_t flags;
		int32_t nice;
		uint32_t priority;
		uint64_t runtime, deadline, period;
	} attributes;

	OK(setpriority(PRIO_PROCESS, 0, 19));
	memset(&attributes, 0xff, sizeof(attributes));
	OK(syscall(SYS_sched_getattr, 0, &attributes, sizeof(attributes), 0));
	EQ(attributes.size, sizeof(attributes));
	EQ(attributes.policy, SCHED_OTHER);
	EQ(attributes.nice, 19);
	EQ(attributes.priority, 0);
	FAILS(syscall(SYS_sched_getattr, 0, &attributes, 8, 0), EINVAL);
}
