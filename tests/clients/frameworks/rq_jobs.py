"""RQ. See queues.py."""

import os
import sys
import time
import unittest
from datetime import timedelta

from recorded_job import record
from redis import Redis
from rq import Queue, Retry, Worker
from rq.command import send_stop_job_command
from rq.job import Job, JobStatus

connection = Redis("127.0.0.1", int(os.environ["TACIT_PORT"]))
queue = Queue(connection=connection)


def wait_for(job: Job, status: JobStatus) -> None:
    while job.get_status() != status:
        time.sleep(0.05)


class Jobs(unittest.TestCase):
    def test_a_result(self) -> None:
        job = queue.enqueue("math.factorial", 10)
        self.assertEqual(job.latest_result(timeout=60).return_value, 3628800)
        self.assertIn(job.id, queue.finished_job_registry)

    def test_a_failure_after_retries(self) -> None:
        job = queue.enqueue("math.sqrt", -1, retry=Retry(max=2))
        wait_for(job, JobStatus.FAILED)
        self.assertIn("ValueError", job.latest_result(timeout=60).exc_string)
        self.assertEqual(Job.fetch(job.id, connection).retries_left, 0)
        self.assertIn(job.id, queue.failed_job_registry)

    def test_a_large_delayed_job_and_one_that_depends_on_it(self) -> None:
        scan = os.urandom(50_000)
        first = queue.enqueue_in(timedelta(seconds=1), "base64.b16encode", scan)
        second = queue.enqueue("math.factorial", 3, depends_on=first)
        wait_for(second, JobStatus.FINISHED)
        self.assertEqual(first.return_value(), scan.hex().upper().encode())
        self.assertEqual(second.return_value(), 6)

    def test_a_running_job_is_stopped_by_a_message(self) -> None:
        job = queue.enqueue("time.sleep", 100)
        wait_for(job, JobStatus.STARTED)
        send_stop_job_command(connection, job.id)
        wait_for(job, JobStatus.STOPPED)
        self.assertIn(job.id, queue.failed_job_registry)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["work"]:
            Worker([queue], connection=connection).work(with_scheduler=True)
        case ["enqueue", *paths]:
            for path in paths:
                queue.enqueue(record, path)
        case _:
            unittest.main(argv=sys.argv[:1])
