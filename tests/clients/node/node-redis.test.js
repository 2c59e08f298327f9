// node-redis on its default settings.

import assert from "node:assert/strict";
import { once } from "node:events";
import { env } from "node:process";
import { after, beforeEach, test } from "node:test";
import { setTimeout } from "node:timers/promises";

import { createClient, WatchError } from "redis";

const url = `redis://127.0.0.1:${env.TACIT_PORT}`;
const db = await createClient({ url }).connect();
const other = await db.duplicate().connect();

beforeEach(() => db.flushAll());
after(() => Promise.all([db.close(), other.close()]));

/**
 * @template T
 * @param {AsyncIterable<T[]>} pages
 * @returns {Promise<T[]>}
 */
async function joined(pages) {
  const all = [];
  for await (const page of pages) all.push(...page);
  return all;
}

test("strings", async () => {
  assert.equal(await db.set("name", "Zoë", { expiration: { type: "EX", value: 1000 } }), "OK");
  assert.equal(await db.set("name", "other", { condition: "NX" }), null);
  assert.deepEqual(await db.mGet(["name", "absent"]), ["Zoë", null]);
  assert.equal(await db.incrBy("visits", 5), 5);
  await assert.rejects(db.lPush("name", "a"), /WRONGTYPE/);
});

test("collections", async () => {
  assert.equal(await db.hSet("chart", { blood: "A", age: 40 }), 2);
  assert.deepEqual({ ...(await db.hGetAll("chart")) }, { blood: "A", age: "40" });
  assert.equal(await db.rPush("queue", ["a", "b", "c"]), 3);
  assert.deepEqual(await db.lRange("queue", 1, -1), ["b", "c"]);
  await db.sAdd("left", ["a", "b"]);
  await db.sAdd("right", ["b", "c"]);
  assert.deepEqual(await db.sInter(["left", "right"]), ["b"]);
  const ranks = [{ value: "b", score: 2.5 }, { value: "a", score: Infinity }];
  await db.zAdd("ranks", ranks);
  assert.deepEqual(await db.zRangeWithScores("ranks", 0, -1), ranks);
});

test("scans", async () => {
  const names = Array.from({ length: 200 }, (_, n) => `n${100 + n}`);
  const pairs = Object.fromEntries(names.map((name) => [name, "1"]));
  await Promise.all([db.mSet(pairs), db.hSet("hash", pairs), db.sAdd("set", names)]);
  assert.deepEqual((await joined(db.scanIterator({ MATCH: "n*" }))).sort(), names);
  assert.deepEqual((await joined(db.sScanIterator("set"))).sort(), names);
  const fields = await joined(db.hScanIterator("hash"));
  assert.deepEqual(Object.fromEntries(fields.map(({ field, value }) => [field, value])), pairs);
  assert.deepEqual(await db.sendCommand(["RANGE", "n110", "n111"]), ["n110", "1", "n111", "1"]);
});

test("scripts", async () => {
  const lua = "return redis.call('INCRBY', KEYS[1], cjson.decode(ARGV[1]).n)";
  const input = { keys: ["sum"], arguments: ['{"n": 2}'] };
  assert.equal(await db.eval(lua, input), 2);
  const hash = await db.scriptLoad(lua);
  assert.equal(await db.evalSha(hash, input), 4);
  await db.scriptFlush();
  await assert.rejects(db.evalSha(hash, input), /NOSCRIPT/);
});

test("BLPOP", async () => {
  assert.equal(await other.blPop("jobs", 0.05), null);
  const waiting = other.blPop("jobs", 60);
  while (!(await db.info()).includes("blocked_clients:1")) await setTimeout(10);
  await db.rPush("jobs", "first");
  assert.deepEqual(await waiting, { key: "jobs", element: "first" });
});

test("pipelines, MULTI and WATCH", async () => {
  assert.deepEqual(await db.multi().set("count", 1).incr("count").execAsPipeline(), ["OK", 2]);
  assert.deepEqual(await db.multi().set("count", 1).incr("count").exec(), ["OK", 2]);
  await db.watch("count");
  await other.incr("count");
  await assert.rejects(db.multi().del("count").exec(), WatchError);
});

test("BEGIN, COMMIT and ROLLBACK", async () => {
  for (const end of ["COMMIT", "ROLLBACK"]) {
    await db.sendCommand(["BEGIN"]);
    await db.set("last", end);
    assert.equal(await db.get("last"), end);
    assert.equal(await db.sendCommand([end]), "OK");
  }
  assert.equal(await other.get("last"), "COMMIT");
});

test("a conflict is ABORTED", async () => {
  for (const client of [db, other]) {
    await client.sendCommand(["BEGIN"]);
    assert.equal(await client.get("bed"), null);
  }
  await Promise.all([other.set("bed", "second"), other.sendCommand(["COMMIT"])]);
  await assert.rejects(Promise.all([db.set("bed", "first"), db.sendCommand(["COMMIT"])]), /ABORTED/);
  assert.equal(await db.get("bed"), "second");
});

test("the manual's setting keeps a broken transaction from going on", async () => {
  const one = await createClient({ url, socket: { reconnectStrategy: false } }).connect();
  await one.sendCommand(["BEGIN"]);
  await one.set("before", 1);
  await Promise.all([once(one, "error"), one.on("error", () => {}).sendCommand(["QUIT"])]);
  await assert.rejects(one.set("after", 1));
  assert.equal(await db.exists(["before", "after"]), 0);
});
