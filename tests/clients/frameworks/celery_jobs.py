"""Celery, with the server as its broker and its result back end. See queues.py."""

import os
import sys
import unittest

import recorded_job
from celery import Celery, Task, chord

URL = f"redis://127.0.0.1:{os.environ['TACIT_PORT']}"
app = Celery("jobs", broker=f"{URL}/0", backend=f"{URL}/1")
record = app.task(name="record")(recorded_job.record)


@app.task(name="total")
def total(numbers: list[int]) -> int:
    return sum(numbers)


@app.task(name="divide")
def divide(dividend: int, divisor: int) -> int:
    return dividend // divisor


@app.task(name="succeed_at_last", bind=True)
def succeed_at_last(task: Task) -> int:
    if task.request.retries < 2:
        raise task.retry(countdown=0.1)
    return int(task.request.retries)


class Jobs(unittest.TestCase):
    def test_a_result(self) -> None:
        self.assertEqual(divide.delay(42, 6).get(), 7)

    def test_a_failure(self) -> None:
        self.assertRaises(ZeroDivisionError, divide.delay(1, 0).get)

    def test_retries(self) -> None:
        self.assertEqual(succeed_at_last.delay().get(), 2)

    def test_a_large_delayed_job(self) -> None:
        numbers = list(range(10_000))
        self.assertEqual(total.apply_async([numbers], countdown=1).get(), sum(numbers))

    def test_a_chord_and_a_chain(self) -> None:
        halves = chord((divide.s(2 * number, 2) for number in range(10)), total.s())
        self.assertEqual((halves | divide.s(5)).delay().get(), 9)

    def test_the_worker_answers_a_broadcast(self) -> None:
        # The result shows that the worker has started.
        self.assertEqual(total.delay([]).get(), 0)
        (answer,) = app.control.ping(timeout=30, limit=1)
        self.assertEqual(list(answer.values()), [{"ok": "pong"}])


def redeliver() -> None:
    """Returns the jobs that a lost connection had reserved, as Celery does after an hour."""
    with app.connection(transport_options={"visibility_timeout": 0}) as connection:
        connection.default_channel.qos.restore_visible(num=1000, interval=1)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["work"]:
            # The default is a process for each core, which on a large machine would take every job.
            app.worker_main(["--quiet", "worker", "--concurrency=2"])
        case ["enqueue", *paths]:
            for path in paths:
                record.delay(path)
        case ["redeliver"]:
            redeliver()
        case _:
            unittest.main(argv=sys.argv[:1])
