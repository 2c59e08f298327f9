// ioredis on its default settings.

import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { env } from "node:process";
import { after, beforeEach, test } from "node:test";
import { setTimeout } from "node:timers/promises";

import { Redis } from "ioredis";

const db = new Redis(Number(env.TACIT_PORT), "127.0.0.1");
const other = db.duplicate();

beforeEach(() => db.flushall());
after(() => Promise.all([db.quit(), other.quit()]));

test("strings", async () => {
  assert.equal(await db.set("name", "Zoë", "EX", 1000), "OK");
  assert.equal(await db.set("name", "other", "NX"), null);
  assert.deepEqual(await db.mget("name", "absent"), ["Zoë", null]);
  const bytes = Buffer.from([0, 255, 13, 10]);
  await db.set("bytes", bytes);
  assert.deepEqual(await db.getBuffer("bytes"), bytes);
  assert.equal(await db.incrby("visits", 5), 5);
  await assert.rejects(db.lpush("name", "a"), /WRONGTYPE/);
});

test("collections", async () => {
  assert.equal(await db.hset("chart", { blood: "A", age: 40 }), 2);
  assert.deepEqual(await db.hgetall("chart"), { blood: "A", age: "40" });
  assert.equal(await db.rpush("queue", "a", "b", "c"), 3);
  assert.deepEqual(await db.lrange("queue", 1, -1), ["b", "c"]);
  await db.sadd("left", "a", "b");
  await db.sadd("right", "b", "c");
  assert.deepEqual(await db.sinter("left", "right"), ["b"]);
  await db.zadd("ranks", 2.5, "a", 1, "b");
  assert.deepEqual(await db.zrangebyscore("ranks", 0, 3, "WITHSCORES"), ["b", "1", "a", "2.5"]);
});

test("scans", async () => {
  const names = Array.from({ length: 200 }, (_, n) => `n${100 + n}`);
  const pairs = Object.fromEntries(names.map((name) => [name, "1"]));
  await Promise.all([db.mset(pairs), db.hset("hash", pairs), db.sadd("set", names)]);
  /** @param {import("node:stream").Readable} pages */
  const sorted = async (pages) => (await pages.toArray()).flat().sort();
  assert.deepEqual(await sorted(db.scanStream({ match: "n*" })), names);
  assert.deepEqual(await sorted(db.sscanStream("set")), names);
  assert.deepEqual(await sorted(db.hscanStream("hash")), Object.entries(pairs).flat().sort());
  assert.deepEqual(await db.call("RANGE", "n110", "n111"), ["n110", "1", "n111", "1"]);
});

test("scripts", async () => {
  const lua = "return redis.call('INCRBY', KEYS[1], cjson.decode(ARGV[1]).n)";
  assert.equal(await db.eval(lua, 1, "sum", '{"n": 2}'), 2);
  const hash = String(await db.script("LOAD", lua));
  assert.equal(await db.evalsha(hash, 1, "sum", '{"n": 3}'), 5);
  await db.script("FLUSH");
  await assert.rejects(db.evalsha(hash, 1, "sum", "{}"), /NOSCRIPT/);
});

test("BLPOP", async () => {
  assert.equal(await other.blpop("jobs", 0.05), null);
  const waiting = other.blpop("jobs", 60);
  while (!(await db.info()).includes("blocked_clients:1")) await setTimeout(10);
  await db.rpush("jobs", "first");
  assert.deepEqual(await waiting, ["jobs", "first"]);
});

test("pipelines, MULTI and WATCH", async () => {
  const replies = [[null, "OK"], [null, 2]];
  assert.deepEqual(await db.pipeline().set("count", 1).incr("count").exec(), replies);
  assert.deepEqual(await db.multi().set("count", 1).incr("count").exec(), replies);
  await db.watch("count");
  await other.incr("count");
  assert.equal(await db.multi().del("count").exec(), null);
});

test("BEGIN, COMMIT and ROLLBACK", async () => {
  for (const end of ["COMMIT", "ROLLBACK"]) {
    await db.call("BEGIN");
    await db.set("last", end);
    assert.equal(await db.get("last"), end);
    assert.equal(await db.call(end), "OK");
  }
  assert.equal(await other.get("last"), "COMMIT");
});

test("a conflict is ABORTED", async () => {
  for (const client of [db, other]) {
    await client.call("BEGIN");
    assert.equal(await client.get("bed"), null);
  }
  await Promise.all([other.set("bed", "second"), other.call("COMMIT")]);
  await assert.rejects(Promise.all([db.set("bed", "first"), db.call("COMMIT")]), /ABORTED/);
  assert.equal(await db.get("bed"), "second");
});

test("the manual's setting keeps a broken transaction from going on", async () => {
  const one = db.duplicate({ retryStrategy: () => null });
  await one.call("BEGIN");
  await one.set("before", 1);
  one.stream.destroy();
  await assert.rejects(one.set("after", 1));
  assert.equal(await db.exists("before", "after"), 0);
});
