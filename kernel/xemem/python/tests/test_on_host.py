"""What needs no device. `make test` runs this with the library built over a model of /dev/xpmem."""

import importlib.resources
import mmap
import os
import subprocess
import sys
import unittest

import numpy as np
import xemem
from test_on_node import Frames, Segments

__all__ = ["Arguments", "Frames", "Installation", "Segments"]


class Arguments(unittest.TestCase):
    def test_names(self):
        for name in ["", "x" * 64, "é" * 32, "a\0b"]:
            for call in [xemem.attach, xemem.frames]:
                self.assertRaisesRegex(ValueError, "1 to 63 bytes", call, name)
        self.assertRaises(TimeoutError, xemem.attach, "x" * 63, timeout=0)

    def test_buffers_that_would_reveal_their_neighbours(self):
        pages = xemem.allocate(2 * mmap.PAGESIZE, np.uint8)
        for buffer in [bytearray(100), pages[:100], pages[1 : mmap.PAGESIZE + 1]]:
            self.assertRaisesRegex(ValueError, "xemem.allocate", xemem.export, buffer)

    def test_buffers_that_cannot_be_shared(self):
        self.assertRaisesRegex(
            ValueError, "contiguous", xemem.export, xemem.allocate(4096)[::2]
        )
        self.assertRaisesRegex(ValueError, "objects", xemem.export, np.array([None]))
        self.assertRaisesRegex(ValueError, "nothing to export", xemem.export, None)
        self.assertRaisesRegex(ValueError, "no memory", xemem.allocate, (3, 0))

    def test_numbers_out_of_range(self):
        self.assertRaisesRegex(ValueError, "timeout", xemem.attach, "name", timeout=-1)
        self.assertRaisesRegex(ValueError, "multiple", xemem.attach, "name", offset=1)
        self.assertRaisesRegex(ValueError, "seat", xemem.frames, "name", seat=2**32)
        self.assertRaisesRegex(
            ValueError, "mode", xemem.export, xemem.allocate(1), mode=0o1000
        )
        self.assertRaisesRegex(
            ValueError, "readers", xemem.publish, "name", 1, readers=17
        )
        self.assertRaisesRegex(ValueError, "dimensions", xemem.publish, "name", [1] * 9)

    def test_element_types(self):
        for dtype in np.dtype(bool), *map(np.dtype, "bhiqBHIQefdFD"):
            with (
                xemem.publish("types", 3, dtype) as writer,
                xemem.frames("types") as reader,
            ):
                writer.write(np.ones(3, dtype))
                np.testing.assert_array_equal(
                    next(reader), np.ones(3, dtype), strict=True
                )
        for dtype in [">f4", "U3", object]:
            self.assertRaisesRegex(
                ValueError, "numbers", xemem.publish, "types", 3, dtype
            )


class Installation(unittest.TestCase):
    def test_pip_installed_it_with_its_types(self):
        self.assertTrue(xemem.__file__.startswith(sys.prefix), xemem.__file__)
        self.assertTrue(importlib.resources.files(xemem).joinpath("py.typed").is_file())

    def test_the_real_library_explains_a_missing_device(self):
        result = subprocess.run(
            [sys.executable, "-c", "import xemem; xemem.segments()"],
            env={"LD_LIBRARY_PATH": os.environ["REAL_LIBRARY_FOLDER"]},
            capture_output=True,
            text=True,
            check=False,
        )
        explained = "no /dev/xpmem; add 'skerry.io/xemem: 1'" in result.stderr
        self.assertEqual(explained, not os.path.exists("/dev/xpmem"), result.stderr)
