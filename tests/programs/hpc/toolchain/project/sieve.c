#include "sieve.h"

#include <stdlib.h>

int count_primes(int limit)
{
	char *composite = calloc(limit, 1);
	int count = 0;

	if (!composite)
		return -1;
	for (long number = 2; number < limit; number++) {
		if (composite[number])
			continue;
		count++;
		for (long multiple = number * number; multiple < limit; multiple += number)
			composite[multiple] = 1;
	}
	free(composite);
	return count;
}
