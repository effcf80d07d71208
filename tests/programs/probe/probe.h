/* Small behaviours that the end-to-end tests put in a container. Each takes its arguments and
 * returns an exit code. */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MIB (1024 * 1024UL)
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Where probe_hold keeps its memory, and what it fills that with unless it has a seed. */
#define SECRET_ADDRESS ((char *)0x2000000000UL)
#define SECRET_BYTE 'S'

/* Exits with a message unless the step worked. */
void require(int worked, const char *step);
/* Prints how an attempt went: a result of -1 means errno. */
void report(const char *attempt, long result);
/* What a shell would make of a status from wait. */
int exit_code_of(int status);

int probe_streams(char **arguments);
int probe_flood(char **arguments);
int probe_signals(char **arguments);
int probe_watch(char **arguments);
int probe_spin(char **arguments);
int probe_segfault(char **arguments);
int probe_call(char **arguments);
int probe_grant(char **arguments);
int probe_features(char **arguments);

int probe_hold(char **arguments);
int probe_exhaust(char **arguments);
int probe_splice(char **arguments);

int probe_privileges(char **arguments);
int probe_reach(char **arguments);

int probe_crowded(char **arguments);
int probe_bomb(char **arguments);
int probe_sums(char **arguments);

int probe_relay(char **arguments);

int probe_trace(char **arguments);
