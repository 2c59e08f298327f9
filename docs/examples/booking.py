"""Eight patients try to book a doctor at once, and the day has room for three."""

import os
import random
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from redis import Redis, ResponseError
from redis.backoff import NoBackoff
from redis.retry import Retry

T = TypeVar("T")


def connect() -> Redis:
    """One connection, which never sends a command again by itself."""
    return Redis(
        host="127.0.0.1",
        port=int(os.environ.get("TACIT_PORT", "6379")),
        decode_responses=True,
        single_connection_client=True,
        retry=Retry(NoBackoff(), 0),
    )


def transact(db: Redis, body: Callable[[], T], tries: int = 50) -> T:
    """Runs `body` as one transaction, and again after each conflict."""
    for attempt in range(tries):
        db.execute_command("BEGIN")
        try:
            try:
                result = body()
            except BaseException:
                db.execute_command("ROLLBACK")
                raise
            db.execute_command("COMMIT")
            return result
        except ResponseError as error:
            if not str(error).startswith("ABORTED"):
                raise
        time.sleep(random.uniform(0, min(0.002 * 2**attempt, 0.5)))
    raise TimeoutError(f"still in conflict after {tries} tries")


def book(patient: str) -> bool:
    day = "visit:2031-03-04:"

    def body() -> bool:
        visits = db.execute_command("RANGE", day, day + "~")
        if len(visits) // 2 >= 3:
            return False
        db.set(day + patient, "booked")
        db.rpush(f"history:{patient}", day)
        return True

    with connect() as db:
        return transact(db, body)


if __name__ == "__main__":
    with ThreadPoolExecutor(8) as pool:
        booked = list(pool.map(book, (f"patient{n}" for n in range(8))))
    print(f"{booked.count(True)} booked, {booked.count(False)} turned away")
