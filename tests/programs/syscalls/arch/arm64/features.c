/* AT_HWCAP and AT_HWCAP2 against the hardware and its ID registers. */
#include "arm64.h"
#include "test.h"

#define BITS(first, last) (~0UL << (first) & ~0UL >> (63 - (last)))

#define ID_REGISTER(name)                                  \
	static uint64_t name(void)                         \
	{                                                  \
		__asm__(EXTENSIONS);                       \
		return READ_REGISTER(id_aa64##name##_el1); \
	}

ID_REGISTER(isar0)
ID_REGISTER(isar1)
ID_REGISTER(isar2)
ID_REGISTER(mmfr0)
ID_REGISTER(mmfr1)
ID_REGISTER(mmfr2)
ID_REGISTER(pfr0)
ID_REGISTER(pfr1)
ID_REGISTER(zfr0)

#define FEATURE(name, bit, id, shift, least, code) INSTRUCTION(use_##name, code)
#include "features.def"
#undef FEATURE

static const struct feature {
	const char *name;
	int bit;
	uint64_t (*id)(void);
	unsigned shift, least;
	void (*use)(void *);
} features[] = {
#define FEATURE(name, bit, id, shift, least, code) {#name, bit, id, shift, least, use_##name},
#include "features.def"
};

static bool advertised(const struct feature *feature)
{
	return getauxval(feature->bit < 64 ? AT_HWCAP : AT_HWCAP2) >> feature->bit % 64 & 1;
}

TEST(features, advertised_ones_execute)
{
	const unsigned long always = HWCAP_FP | HWCAP_ASIMD | HWCAP_CPUID;
	static _Alignas(64) char scratch[64];

	EQ(getauxval(AT_HWCAP) & always, always);
	for (const struct feature *f = features; f < features + COUNT(features); f++) {
		if (advertised(f) && fault_of(f->use, scratch).si_signo)
			FAIL("%s is advertised, but its instruction faults", f->name);
	}
}

TEST(features, agree_with_the_id_registers)
{
	bool signs_addresses = isar1() & BITS(4, 11) || isar2() & BITS(12, 15);
	bool signs_data = isar1() & BITS(24, 31) || isar2() & BITS(8, 11);

	for (const struct feature *f = features; f < features + COUNT(features); f++) {
		unsigned field = f->id() >> f->shift & 0xf;

		if (advertised(f) != (field >= f->least))
			FAIL("%s is %d in AT_HWCAP, but its field is %u", f->name, advertised(f),
			     field);
	}
	EQ(!!(getauxval(AT_HWCAP) & HWCAP_PACA), signs_addresses);
	EQ(!!(getauxval(AT_HWCAP) & HWCAP_PACG), signs_data);
}

/* The instruction is a hint, which does nothing on a CPU without pointer authentication. */
static uint64_t signed_pointer(uint64_t modifier)
{
	register uint64_t x17 __asm__("x17") = 0x400000, x16 __asm__("x16") = modifier;

	__asm__ volatile("hint 8 // pacia1716" : "+r"(x17) : "r"(x16));
	return x17;
}

/* A signature is short, so one alone may be all zeros by chance. */
static void *signatures(void *core)
{
	uint64_t digest = 0;

	if (core)
		pin_to_nth_core((long)core);
	for (int modifier = 0; modifier < 8; modifier++)
		digest = digest << 8 | signed_pointer(modifier) >> 48;
	return (void *)digest;
}

TEST(features, pointer_authentication_keys_are_shared_by_threads)
{
	void *mine = signatures(NULL);

	EQ(mine != NULL, !!(getauxval(AT_HWCAP) & HWCAP_PACA));
	EQ(join(spawn(signatures, (void *)1)), mine);
	EQ(join(spawn(signatures, (void *)2)), mine);
	EQ(signatures(NULL), mine);
}
