"""redis-py on its default settings."""

import os
import sys
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import patch

import redis
import redis.asyncio
from redis.client import Pipeline
from redis.exceptions import LockNotOwnedError

PORT = int(os.environ["TACIT_PORT"])


class RedisPy(unittest.TestCase):
    def setUp(self) -> None:
        self.db = self.enterContext(redis.Redis("127.0.0.1", PORT))
        self.db.flushall()

    def test_strings(self) -> None:
        self.assertTrue(self.db.set("name", "Zoë", ex=1000))
        self.assertIsNone(self.db.set("name", "other", nx=True))
        self.db.set(b"\xff\0", b"\r\n" * 5000)
        found = self.db.mget("name", "absent", b"\xff\0")
        self.assertEqual(found, ["Zoë".encode(), None, b"\r\n" * 5000])
        self.assertIn(self.db.ttl("name"), range(1, 1001))
        self.assertEqual(self.db.incrby("visits", 5), 5)
        self.assertEqual(self.db.incrbyfloat("visits", 0.5), 5.5)
        with self.assertRaisesRegex(redis.ResponseError, "WRONGTYPE"):
            self.db.lpush("name", "a")

    def test_collections(self) -> None:
        self.assertEqual(self.db.hset("chart", mapping={"blood": "A", "age": 40}), 2)
        self.assertEqual(self.db.hincrby("chart", "age", 1), 41)
        self.assertEqual(self.db.hgetall("chart"), {b"blood": b"A", b"age": b"41"})
        self.assertEqual(self.db.rpush("queue", "a", "b", "c"), 3)
        self.assertEqual(self.db.lpop("queue"), b"a")
        self.assertEqual(self.db.lrange("queue", 0, -1), [b"b", b"c"])
        self.db.sadd("left", "a", "b")
        self.db.sadd("right", "b", "c")
        self.assertEqual(self.db.sinter(["left", "right"]), {b"b"})
        self.db.zadd("ranks", {"a": 2.5, "b": 1, "c": float("inf")})
        self.assertEqual(self.db.zscore("ranks", "c"), float("inf"))
        found = self.db.zrangebyscore("ranks", 0, 3, withscores=True)
        self.assertEqual(found, [(b"b", 1.0), (b"a", 2.5)])

    def test_scans(self) -> None:
        names = [b"n%03d" % n for n in range(200)]
        self.db.mset(dict.fromkeys(names, 1))
        self.db.hset("hash", mapping=dict.fromkeys(names, 1))
        self.db.sadd("set", *names)
        self.db.zadd("zset", dict.fromkeys(names, 1))
        self.assertCountEqual(self.db.scan_iter("n*"), names)
        self.assertCountEqual(self.db.hscan_iter("hash"), [(name, b"1") for name in names])
        self.assertCountEqual(self.db.sscan_iter("set"), names)
        self.assertCountEqual(self.db.zscan_iter("zset"), [(name, 1.0) for name in names])
        found = self.db.execute_command("RANGE", "n010", "n020", "REV", "LIMIT", 2)
        self.assertEqual(found, [b"n020", b"1", b"n019", b"1"])

    def test_a_script_is_loaded_again_once_it_is_gone(self) -> None:
        add = self.db.register_script(
            "return redis.call('INCRBY', KEYS[1], cjson.decode(ARGV[1]).n)"
        )
        self.assertEqual(add(["sum"], ['{"n": 2}']), 2)
        self.db.script_flush()
        self.assertEqual(add(["sum"], ['{"n": 3}']), 5)

    def test_blpop(self) -> None:
        self.assertIsNone(self.db.blpop(["jobs"], 0.05))
        with ThreadPoolExecutor() as pool:
            waiting = pool.submit(self.db.blpop, ["jobs"], 60)
            while not waiting.done() and self.db.info()["blocked_clients"] == 0:
                time.sleep(0.01)
            self.db.rpush("jobs", "first")
            self.assertEqual(waiting.result(), (b"jobs", b"first"))

    def test_pipelines(self) -> None:
        for transaction in (False, True):
            pipe = self.db.pipeline(transaction).delete("count")
            for _ in range(500):
                pipe.incr("count")
            self.assertEqual(pipe.execute()[1:], list(range(1, 501)))

    def test_watch_loses_no_update(self) -> None:
        def add(pipe: Pipeline) -> None:
            count = pipe.strlen("marks")
            pipe.multi()
            pipe.set("marks", "x" * (count + 1))

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: self.db.transaction(add, "marks"), range(40)))
        self.assertEqual(self.db.strlen("marks"), 40)

    def test_a_lock_has_one_owner(self) -> None:
        lock = self.db.lock("lock", timeout=1000)
        self.assertTrue(lock.acquire())
        self.assertFalse(self.db.lock("lock").acquire(blocking=False))
        self.assertTrue(lock.extend(1000))
        self.assertGreater(self.db.ttl("lock"), 1000)
        self.assertTrue(lock.reacquire())
        self.db.set("lock", "another owner")
        self.assertRaises(LockNotOwnedError, lock.release)

    def test_a_lock_loses_no_update(self) -> None:
        def add(_: int) -> None:
            with self.db.lock("lock", sleep=0.005):
                self.db.set("marks", "x" * (self.db.strlen("marks") + 1))

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(add, range(20)))
        self.assertEqual(self.db.strlen("marks"), 20)

    def test_begin_commit_and_rollback(self) -> None:
        one = self.enterContext(self.db.client())
        for end in ("COMMIT", "ROLLBACK"):
            one.execute_command("BEGIN")
            one.set("last", end)
            one.hset("chart", end, "1")
            self.assertEqual(one.get("last"), end.encode())
            one.execute_command(end)
        self.assertEqual(self.db.get("last"), b"COMMIT")
        self.assertEqual(self.db.hkeys("chart"), [b"COMMIT"])

    def test_one_of_two_conflicting_transactions_is_aborted(self) -> None:
        first, second = (self.enterContext(self.db.client()) for _ in range(2))
        for client in (first, second):
            client.execute_command("BEGIN")
            self.assertIsNone(client.get("bed"))
        second.set("bed", "second")
        second.execute_command("COMMIT")
        with self.assertRaisesRegex(redis.ResponseError, "^ABORTED"):
            first.set("bed", "first")
            first.execute_command("COMMIT")
        first.execute_command("ROLLBACK")
        self.assertEqual(first.get("bed"), b"second")

    def test_the_example_applies_each_step_once_although_replies_are_lost(self) -> None:
        sys.path.append(str(Path(__file__).parents[3] / "docs/examples"))
        import booking

        read_response = redis.Connection.read_response
        to_lose: list[int | str] = [2, "OK"]

        def lose_some(connection: redis.Connection, *args: bool, **options: bool) -> object:
            reply = read_response(connection, *args, **options)
            # The handshake of a new connection has replies of OK too.
            if to_lose and reply == to_lose[0] and (reply == 2 or self.db.exists("count")):
                to_lose.pop(0)
                raise redis.ConnectionError
            return reply

        with patch.object(redis.Connection, "read_response", lose_some):
            counts = booking.transact(lambda txn: [txn.run("INCR", "count") for _ in range(3)])
        self.assertEqual((counts, self.db.get("count"), to_lose), ([1, 2, 3], b"3", []))


class Asyncio(unittest.IsolatedAsyncioTestCase):
    async def test_a_pipeline_under_a_lock(self) -> None:
        async with redis.asyncio.Redis(host="127.0.0.1", port=PORT) as db:
            async with db.lock("async:lock"), db.pipeline() as pipe:
                pipe.set("async:count", 1)
                pipe.incr("async:count")
                replies = await pipe.execute()
            self.assertEqual(replies, [True, 2])
            self.assertEqual(await db.exists("async:lock"), 0)


if __name__ == "__main__":
    unittest.main()
