"""The package against a real /dev/xpmem: run this in a container that has skerry.io/xemem.

It needs only the package and NumPy. test_on_host.py runs the classes that stay in one process too.
"""

import gc
import mmap
import os
import signal
import subprocess
import sys
import threading
import time
import unittest
import uuid

import numpy as np
import xemem

# An emulated node takes seconds to start Python.
PATIENCE = 120


class Case(unittest.TestCase):
    def setUp(self):
        self.name = f"test-{uuid.uuid4()}"

    def later(self, action):
        timer = threading.Timer(0.2, action)
        timer.start()
        self.addCleanup(timer.join)

    def assert_interruptible(self, wait):
        previous = signal.signal(signal.SIGINT, signal.default_int_handler)
        self.addCleanup(signal.signal, signal.SIGINT, previous)
        with self.assertRaises(KeyboardInterrupt):
            self.later(lambda: os.kill(os.getpid(), signal.SIGINT))
            wait()


class Segments(Case):
    def export(self, **options):
        array = xemem.allocate((30, 50), np.int32)
        return array, self.enterContext(xemem.export(array, self.name, **options))

    def test_writes_show_on_both_sides(self):
        mine, _ = self.export()
        theirs = xemem.attach(self.name, writable=True).array(np.int32, (30, 50))
        mine[29, 49] = 7
        theirs[0, 1] = 8
        self.assertEqual((theirs[29, 49], mine[0, 1]), (7, 8))

    def test_part_of_a_segment_by_id(self):
        mine, export = self.export()
        mine.flat[mmap.PAGESIZE // 4 + 1] = 9
        attachment = xemem.attach(export.id, offset=mmap.PAGESIZE, size=10)
        self.assertEqual(attachment.array(np.int32, offset=4).tolist(), [9])

    def test_any_buffer_of_whole_pages(self):
        pages = mmap.mmap(-1, mmap.PAGESIZE, flags=mmap.MAP_PRIVATE)
        pages[:2] = b"hi"
        with xemem.export(pages) as export:
            self.assertEqual(xemem.attach(export.id).array(shape=2).tobytes(), b"hi")
            self.assertRaises(BufferError, pages.close)
        pages.close()

    def test_read_only_stays_read_only(self):
        self.export()
        array = xemem.attach(self.name).array()
        self.assertRaises(ValueError, array.fill, 1)
        self.assertRaises(ValueError, array.setflags, write=True)

    def test_an_array_keeps_its_attachment(self):
        mine, _ = self.export()
        row = xemem.attach(self.name).array(np.int32, (30, 50))[3]
        gc.collect()
        mine[3] = 5
        self.assertEqual(row.sum(), 250)

    def test_close_is_refused_while_anything_views_the_memory(self):
        self.export()
        attachment = xemem.attach(self.name)
        view = memoryview(attachment.array()[10:])
        self.assertRaises(BufferError, attachment.close)
        self.assertEqual(view[0], 0)
        del view
        attachment.close()
        self.assertRaisesRegex(ValueError, "closed", attachment.array)

    def test_with_does_not_hide_an_exception(self):
        self.export()
        with self.assertRaises(IndexError), xemem.attach(self.name) as attachment:
            array = attachment.array()
            array[len(array)]

    def test_nothing_reaches_past_the_end(self):
        self.export()
        attachment = xemem.attach(self.name)
        size = attachment.size
        self.assertRaisesRegex(ValueError, "not fit", attachment.array, shape=size + 1)
        self.assertRaisesRegex(ValueError, "offset", attachment.array, offset=-1)
        self.assertRaisesRegex(ValueError, "cannot hold", attachment.array, object)
        self.assertRaisesRegex(
            ValueError, "size", xemem.attach, self.name, size=size + 1
        )

    def test_listing_follows_exports(self):
        _, export = self.export(mode=0o640)
        others = [xemem.export(xemem.allocate(1)) for _ in range(20)]
        listed = {segment.id: segment for segment in xemem.segments()}
        expected = xemem.Segment(
            export.id, self.name, 8192, 0o640, os.getuid(), os.getgid(), False
        )
        self.assertEqual(listed[export.id], expected)
        self.assertEqual([listed[other.id].name for other in others], [None] * 20)
        gone = {export.id, others.pop().id}
        export.close()
        self.assertFalse(gone & {segment.id for segment in xemem.segments()})
        self.assertRaises(FileNotFoundError, xemem.attach, export.id)

    def test_a_name_is_unique(self):
        self.export()
        self.assertRaises(FileExistsError, self.export)

    def test_attach_waits_for_the_name(self):
        exports = []
        self.later(lambda: exports.append(xemem.export(xemem.allocate(1), self.name)))
        self.assertEqual(xemem.attach(self.name, timeout=PATIENCE).size, mmap.PAGESIZE)

    def test_attach_times_out(self):
        start = time.monotonic()
        with self.assertRaisesRegex(TimeoutError, "xemem-group"):
            xemem.attach(self.name, timeout=0.25)
        self.assertGreaterEqual(time.monotonic() - start, 0.25)

    def test_ctrl_c_ends_the_wait(self):
        self.assert_interruptible(lambda: xemem.attach(self.name))

    def test_signals_are_counted(self):
        with xemem.export(None, self.name, signals=True) as export:
            attachment = xemem.attach(self.name, writable=True)
            attachment.signal()
            attachment.signal()
            self.assertEqual([export.wait(0) for _ in range(3)], [True, True, False])
            self.later(attachment.signal)
            self.assertTrue(export.wait(PATIENCE))
            self.assertFalse(os.get_inheritable(export.fileno()))

    def test_a_plain_segment_takes_no_signals(self):
        _, export = self.export()
        self.assertRaisesRegex(ValueError, "signals=True", export.wait)
        self.assertRaisesRegex(
            OSError, "no signals", xemem.attach(self.name, writable=True).signal
        )


class Frames(Case):
    def setUp(self):
        super().setUp()
        self.writer = xemem.publish(self.name, (40, 30), np.float32, readers=2)
        self.addCleanup(self.writer.close, 0)
        self.reader = xemem.frames(self.name, timeout=PATIENCE)

    def write(self, *values):
        for value in values:
            self.writer.write(np.full((40, 30), value), tag=10 * value)

    def take(self, value):
        self.write(value)
        return next(self.reader)

    def assert_all(self, frame, value):
        np.testing.assert_array_equal(frame, value)

    def test_the_newest_frame_comes_with_its_description(self):
        self.write(4, 5, 6)
        frame = next(self.reader)
        self.assert_all(frame, 6)
        self.assertEqual((frame.shape, frame.dtype), ((40, 30), np.float32))
        self.assertEqual((self.reader.number, self.reader.tag), (3, 60))
        self.assertRaises(ValueError, frame.setflags, write=True)

    def test_a_plain_loop_sees_the_last_frame_and_keeps_it(self):
        finisher = threading.Thread(target=self.writer.close, args=[PATIENCE])
        seen = []
        self.write(1)
        for frame in self.reader:
            seen.append(int(frame[0, 0]))
            if len(seen) < 10:
                self.write(len(seen) + 1)
            if len(seen) == 9:
                finisher.start()
        finisher.join()
        self.assertEqual(seen, list(range(1, 11)))
        self.assertFalse(self.reader.writer_lost)
        self.assert_all(frame, 10)

    def test_held_frames_stay_whole_and_a_third_is_refused(self):
        row, second = self.take(1)[39], self.take(2)
        other = xemem.frames(self.name, seat=1)
        self.write(3)
        third = next(other)
        self.write(4)
        fourth = next(other)
        self.write(*range(5, 30))
        self.assertRaisesRegex(BufferError, "copy", next, self.reader)
        for value, frame in enumerate([row, second, third, fourth], 1):
            self.assert_all(frame, value)
        del row
        self.assert_all(next(self.reader), 29)

    def test_a_frame_outlives_its_iterator(self):
        frame = self.take(1)
        del self.reader
        self.write(*range(2, 12))
        self.assert_all(frame, 1)
        del frame
        self.assertTrue(self.writer.close(0))

    def test_close_frees_the_seat_and_keeps_frames(self):
        frame = self.take(1)
        self.reader.close()
        self.write(*range(2, 12))
        self.assertTrue(self.writer.close(0))
        self.assert_all(frame, 1)

    def test_a_new_reader_ousts_the_old(self):
        successor = xemem.frames(self.name)
        self.write(1)
        self.assertRaisesRegex(xemem.SeatTakenError, "seat 0", next, self.reader)
        self.assert_all(next(successor), 1)

    def test_a_writer_that_did_not_wait_ends_the_loop(self):
        self.take(1)
        self.assertFalse(self.writer.close(0))
        with xemem.publish(self.name, 1) as successor:
            successor.write([2.0])
            self.assertEqual(list(self.reader), [])
        self.assertTrue(self.reader.writer_lost)

    def test_a_frame_is_waited_for(self):
        self.assertRaises(
            TimeoutError, next, xemem.frames(self.name, seat=1, timeout=0.05)
        )
        self.later(lambda: self.write(1))
        self.assert_all(next(self.reader), 1)

    def test_ctrl_c_ends_the_wait(self):
        self.assert_interruptible(lambda: next(self.reader))

    def test_large_frames(self):
        values = np.arange(3 << 17, dtype=np.int64)
        with xemem.publish(f"{self.name}-large", values.shape, values.dtype) as writer:
            writer.write(values)
            with xemem.frames(writer.name) as reader:
                frame = next(reader)
        self.assert_all(frame, values)

    def test_mistakes_are_explained(self):
        self.assertRaisesRegex(OSError, "no seat 2", xemem.frames, self.name, seat=2)
        self.assertRaisesRegex(ValueError, "shape", self.writer.write, [1, 2])
        self.assertRaises(FileExistsError, xemem.publish, self.name, 1)
        self.assertRaisesRegex(
            OSError, "cannot have", xemem.publish, "huge", (2**40, 2**40)
        )
        with xemem.export(xemem.allocate(1), f"{self.name}-plain") as plain:
            self.assertRaisesRegex(OSError, "not a stream", xemem.frames, plain.name)


class Processes(Case):
    def start(self, program):
        source = f"import sys, numpy as np, xemem\nname = {self.name!r}\n{program}"
        child = self.enterContext(
            subprocess.Popen([sys.executable, "-c", source], stdin=subprocess.PIPE)
        )
        self.addCleanup(child.kill)
        return child

    def test_a_forked_child_attaches_for_itself(self):
        mine = xemem.allocate(1)
        with xemem.export(mine, self.name, signals=True) as export:
            inherited = xemem.attach(self.name)
            child = os.fork()
            if not child:
                status = 1
                try:
                    self.assertRaisesRegex(ValueError, "forked", inherited.array)
                    export.close()
                    attachment = xemem.attach(self.name, writable=True, timeout=0)
                    attachment.array(float)[0] = 3
                    attachment.signal()
                    status = 0
                finally:
                    os._exit(status)
            self.assertEqual(os.waitpid(child, 0)[1], 0)
            self.assertTrue(export.wait(0))
            self.assertEqual((mine[0], inherited.array(float)[0]), (3, 3))

    def test_frames_from_a_busy_writer_are_whole(self):
        child = self.start(
            "import select\n"
            "with xemem.publish(name, 50_000, np.int32) as writer:\n"
            "    number = 0\n"
            "    while not select.select([sys.stdin], [], [], 0)[0]:\n"
            "        number = writer.write(np.full(50_000, number + 1, np.int32))\n"
            f"    sys.exit(not writer.close({PATIENCE}))\n"
        )
        reader, count = xemem.frames(self.name, timeout=PATIENCE), 0
        for frame in reader:
            time.sleep(0.01)
            self.assertEqual((frame.min(), frame.max()), (reader.number,) * 2)
            count += 1
            if count == 30:
                child.stdin.close()
        self.assertGreaterEqual(count, 30)
        self.assertEqual(child.wait(PATIENCE), 0)
        self.assertFalse(reader.writer_lost)
        self.assertEqual(frame[-1], reader.number)

    def test_a_killed_writer_ends_the_loop(self):
        child = self.start(
            "writer = xemem.publish(name, 1)\nwriter.write([5.0])\nsys.stdin.read()"
        )
        reader = xemem.frames(self.name, timeout=PATIENCE)
        frame = next(reader)
        self.assertEqual(frame[0], 5)
        child.kill()
        child.wait()
        self.assertEqual(len(list(reader)), 0)
        self.assertTrue(reader.writer_lost)


if __name__ == "__main__":
    unittest.main()
