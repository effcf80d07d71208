#include <stdio.h>

#include "sieve.h"

int main(void)
{
	printf("%d primes\n", count_primes(100000));
	return 0;
}
