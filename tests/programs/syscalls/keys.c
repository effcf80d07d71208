/* The kernel's key rings. */
#include <linux/keyctl.h>

#include "scratch.h"

static void *read_secret(void *unused)
{
	long key = CALL(request_key, "user", "secret", NULL, 0);
	char text[8] = "";

	EQ(RAW(keyctl, KEYCTL_READ, key, text, sizeof(text)), 6);
	SAME_TEXT(text, "sesame");
	return (void *)key;
}

TEST_IN_CHILD(keys, new_thread_finds_a_key_of_the_session)
{
	long key;

	CALL(keyctl, KEYCTL_JOIN_SESSION_KEYRING, NULL);
	FAILS(RAW(request_key, "user", "secret", NULL, 0), ENOKEY);
	key = CALL(add_key, "user", "secret", "sesame", 6L, KEY_SPEC_SESSION_KEYRING);
	EQ(join(spawn(read_secret, NULL)), key);
	CALL(keyctl, KEYCTL_REVOKE, key);
	FAILS(RAW(keyctl, KEYCTL_READ, key, NULL, 0L), EKEYREVOKED);
}
