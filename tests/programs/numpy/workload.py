"""A test workload: linear algebra and FFTs on several threads, with repeatable output."""

import hashlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np


def solve(seed):
    random = np.random.default_rng(seed)
    matrix = random.standard_normal((64, 64))
    wanted = random.standard_normal(64)
    found = np.linalg.solve(matrix, matrix @ wanted)
    assert np.allclose(found, wanted)
    return hashlib.sha256(np.fft.fft(found).tobytes()).hexdigest()[:16]


with ThreadPoolExecutor(max_workers=4) as pool:
    print(*pool.map(solve, range(8)))
print("sum", np.arange(4_000_000).sum())
