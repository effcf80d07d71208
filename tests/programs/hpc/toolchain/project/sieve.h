#pragma once

/* Returns the number of primes below the limit, or -1 without memory. */
int count_primes(int limit);
