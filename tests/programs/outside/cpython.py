"""Lists or runs cases of CPython's test suite, and reports each as run-jobs.c describes.

Usage: cpython.py list MODULE...
       cpython.py run SECONDS CASE...
"""

import faulthandler
import os
import sys
import tempfile
import time
import traceback
import unittest
from collections.abc import Iterator
from types import TracebackType

from test import support

REPORT_FD = 100
MAX_OUTPUT = 3500

Error = tuple[type[BaseException], BaseException, TracebackType]


def cases_of(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for item in suite:
        if isinstance(item, unittest.TestSuite):
            yield from cases_of(item)
        else:
            yield item


def load(module: str) -> dict[str, unittest.TestCase]:
    """Names the cases after the module that holds them, which their own ids need not do."""
    loader = unittest.TestLoader()
    suite = loader.loadTestsFromName(f"test.{module}")
    if loader.errors:
        sys.exit("\n".join(loader.errors))
    return {
        ".".join([module, *case.id().split(".")[-2:]]): case for case in cases_of(suite)
    }


class Reporter(unittest.TestResult):
    def __init__(self, names: dict[int, str], seconds: int) -> None:
        super().__init__()
        self.names = names
        self.seconds = seconds
        self.pid = os.getpid()
        self.status = self.output = ""
        self.started = 0.0

    def report(self, *fields: str) -> None:
        # A child that a case forked may return into unittest.
        if os.getpid() != self.pid:
            os._exit(1)
        line = "\t".join(fields).replace("\n", "\v") + "\n"
        os.write(REPORT_FD, line.encode("ascii", "replace"))

    def startTest(self, test: unittest.TestCase) -> None:
        self.report("start", self.names[id(test)])
        self.status, self.output, self.started = "exit 0", "", time.monotonic()
        faulthandler.dump_traceback_later(self.seconds, exit=True, file=2)

    def stopTest(self, test: unittest.TestCase) -> None:
        milliseconds = round((time.monotonic() - self.started) * 1000)
        name, output = self.names[id(test)], self.output[-MAX_OUTPUT:]
        self.report("end", name, self.status, str(milliseconds), output)
        # The fixtures between two cases get as long as a case.
        faulthandler.dump_traceback_later(self.seconds, exit=True, file=2)

    def addError(self, test: unittest.TestCase, err: Error) -> None:
        text = "".join(traceback.format_exception(*err))
        self.status, self.output = "failed", self.output + text
        # A fixture's error belongs to no case. The cases that it keeps from starting get the job's output.
        print(test, text, file=sys.stderr)

    addFailure = addError

    def addSubTest(
        self, test: unittest.TestCase, subtest: unittest.TestCase, err: Error | None
    ) -> None:
        if err:
            self.addError(subtest, err)

    def addSkip(self, test: unittest.TestCase, reason: str) -> None:
        if id(test) in self.names and self.status == "exit 0":
            self.status, self.output = "skipped", reason
        else:
            print(test, "skipped:", reason, file=sys.stderr)

    def addUnexpectedSuccess(self, test: unittest.TestCase) -> None:
        self.status, self.output = "failed", "unexpected success"


def run(seconds: int, names: list[str]) -> None:
    os.set_inheritable(REPORT_FD, False)
    faulthandler.enable()
    os.chdir(tempfile.mkdtemp())
    cases = load(names[0].partition(".")[0])
    reporter = Reporter({id(cases[name]): name for name in names}, seconds)
    unittest.TestSuite(cases[name] for name in names).run(reporter)


if __name__ == "__main__":
    # Cases that need other hosts skip themselves, as "network" is not among these.
    support.use_resources = ["cpu", "largefile", "subprocess"]
    support.verbose = 0
    match sys.argv[1:]:
        case ["list", *modules]:
            print(*(name for module in modules for name in load(module)), sep="\n")
        case ["run", seconds, *names] if names:
            run(int(seconds), names)
        case _:
            sys.exit(__doc__)
