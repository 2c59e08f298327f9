"""Eight patients try to book a doctor at once, and the day has room for three."""

import itertools
import os
import random
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from redis import Redis, ResponseError

T = TypeVar("T")
db = Redis("127.0.0.1", int(os.environ.get("TACIT_PORT", "6379")), decode_responses=True)


class Transaction:
    """Sends each request with the transaction's id and the request's number."""

    def __init__(self) -> None:
        self.id = db.execute_command("TXN", "BEGIN")
        self.numbers = itertools.count(1)

    def run(self, *command: str) -> object:
        return db.execute_command("TXN", "RUN", self.id, next(self.numbers), *command)

    def commit(self) -> None:
        db.execute_command("TXN", "COMMIT", self.id, next(self.numbers))


def transact(body: Callable[[Transaction], T], tries: int = 50) -> T:
    """Runs `body` as one transaction, and again after each conflict."""
    for attempt in range(tries):
        txn = Transaction()
        try:
            result = body(txn)
            txn.commit()
            return result
        except BaseException as error:
            db.execute_command("TXN", "ROLLBACK", txn.id)
            if not (isinstance(error, ResponseError) and str(error).startswith("ABORTED")):
                raise
        time.sleep(random.uniform(0, min(0.002 * 2**attempt, 0.5)))
    raise TimeoutError(f"still in conflict after {tries} tries")


def book(patient: str) -> bool:
    day = "visit:2031-03-04:"

    def body(txn: Transaction) -> bool:
        visits = txn.run("RANGE", day, day + "~")
        assert isinstance(visits, list)
        if len(visits) // 2 >= 3:
            return False
        txn.run("SET", day + patient, "booked")
        txn.run("RPUSH", f"history:{patient}", day)
        return True

    return transact(body)


if __name__ == "__main__":
    with ThreadPoolExecutor(8) as pool:
        booked = list(pool.map(book, (f"patient{n}" for n in range(8))))
    print(f"{booked.count(True)} booked, {booked.count(False)} turned away")
