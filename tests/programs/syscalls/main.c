/* Runs cases by name and prints one line for each. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/time.h>

#include "children.h"

static struct test_case *cases, **cases_end = &cases;
static pthread_t runner;
static sigjmp_buf abandon_case;
static atomic_bool case_failed;

void register_case(struct test_case *test)
{
	*cases_end = test;
	cases_end = &test->next;
}

void fail_at(const char *file, int line, const char *format, ...)
{
	char reason[512];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(reason, sizeof(reason), format, arguments);
	va_end(arguments);
	if (!is_runner_process()) {
		dprintf(STDOUT_FILENO, "(child: %s:%d: %s) ", file, line, reason);
		_exit(CHILD_FAILED);
	}
	if (!atomic_exchange(&case_failed, true))
		dprintf(STDOUT_FILENO, "FAIL %s:%d: %s\n", file, line, reason);
	if (pthread_equal(pthread_self(), runner))
		siglongjmp(abandon_case, 1);
	pthread_exit(NULL);
}

static void reset_signals(void)
{
	static const int used[] = {SIGUSR1, SIGUSR2, SIGALRM, SIGVTALRM,
				   SIGPROF, SIGPIPE, SIGSYS,  SIGSEGV};
	sigset_t none;

	setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
	/* Ignoring a signal discards what is pending. */
	for (int i = 0; i < COUNT(used) + 2; i++) {
		int number = i < COUNT(used) ? used[i] : SIGRTMIN + i - COUNT(used);

		signal(number, SIG_IGN);
		signal(number, SIG_DFL);
	}
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
	signals_seen = 0;
}

static bool run_case(const struct test_case *test)
{
	/* The name goes first, so that a crash or a hang shows its case. */
	dprintf(STDOUT_FILENO, "%s ", test->name);
	case_failed = false;
	if (!sigsetjmp(abandon_case, 0))
		test->run();
	reset_signals();
	if (!case_failed)
		dprintf(STDOUT_FILENO, "ok\n");
	return !case_failed;
}

static bool starts_with(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

/* What a word must start with to select a case. Some areas ask more of their surroundings. */
static const char *least_word(const struct test_case *test)
{
	static const char *const on_request[] = {"disk/", "privileged/"};

	if (test->alone)
		return test->name;
	for (int i = 0; i < COUNT(on_request); i++) {
		if (starts_with(test->name, on_request[i]))
			return on_request[i];
	}
	return "";
}

/* Words are name prefixes; one that starts with '-' excludes. No word is like an empty one. */
static bool selected(const struct test_case *test, char **words)
{
	bool any_wanted = false, wanted = false;

	for (; *words; words++) {
		const char *word = *words;

		if (word[0] == '-') {
			if (starts_with(test->name, word + 1))
				return false;
			continue;
		}
		any_wanted = true;
		wanted |= starts_with(test->name, word) && starts_with(word, least_word(test));
	}
	return any_wanted ? wanted : !*least_word(test);
}

static int list_cases(void)
{
	for (const struct test_case *test = cases; test; test = test->next) {
		if (test->alone)
			printf("%s alone %d\n", test->name, test->exit_code);
		else
			printf("%s%s\n", test->name, *least_word(test) ? " on request" : "");
	}
	return 0;
}

int main(int argc, char **argv)
{
	int ran = 0, failed = 0;

	if (argc == 2 && !strcmp(argv[1], "--list"))
		return list_cases();
	runner = pthread_self();
	for (const struct test_case *test = cases; test; test = test->next) {
		if (!selected(test, argv + 1))
			continue;
		ran++;
		failed += !run_case(test);
	}
	if (!ran) {
		fprintf(stderr, "no case matches\nusage: syscalls [--list | [PREFIX | "
				"-EXCLUDED-PREFIX]...]\n");
		return 2;
	}
	printf("%d passed, %d failed\n", ran - failed, failed);
	return failed != 0;
}
