"""Uses multiprocessing, with each way to start a process, and subprocess."""

import multiprocessing
import os
import signal
import subprocess
from multiprocessing import shared_memory
from multiprocessing.sharedctypes import Synchronized


def square(number: int) -> int:
    return number * number


def count(counter: "Synchronized[int]", block_name: str, index: int) -> None:
    for _ in range(500):
        with counter.get_lock():
            counter.value += 1
    block = shared_memory.SharedMemory(block_name)
    block.buf[index] = index + 1
    block.close()


def use_pools() -> None:
    for method in ("fork", "forkserver", "spawn"):
        with multiprocessing.get_context(method).Pool() as pool:
            print(method, sum(pool.map(square, range(1000))))


def share_memory() -> None:
    counter = multiprocessing.Value("i", 0)
    block = shared_memory.SharedMemory(create=True, size=3)
    workers = [
        multiprocessing.Process(target=count, args=(counter, block.name, index))
        for index in range(3)
    ]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    print("shared", counter.value, list(block.buf))
    block.close()
    block.unlink()


def run_programs() -> None:
    text = b"line\n" * 50000
    print("piped", subprocess.check_output(["cat"], input=text) == text)
    print("exit code", subprocess.call("exit 3", shell=True))
    with subprocess.Popen(["sleep", "600"], start_new_session=True) as sleeper:
        os.killpg(sleeper.pid, signal.SIGTERM)
    print("terminated", sleeper.returncode)
    try:
        subprocess.call(["sleep", "600"], timeout=0.2)
    except subprocess.TimeoutExpired:
        print("timed out")
    try:
        subprocess.call(["no-such-program"])
    except FileNotFoundError:
        print("not found")


if __name__ == "__main__":
    print("cores", multiprocessing.cpu_count(), len(os.sched_getaffinity(0)))
    use_pools()
    share_memory()
    run_programs()
