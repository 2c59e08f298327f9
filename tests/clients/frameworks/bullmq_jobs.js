// BullMQ. See queues.py.

import assert from "node:assert/strict";
import { existsSync, writeFileSync } from "node:fs";
import { argv, env, stderr } from "node:process";
import { setTimeout } from "node:timers/promises";

import { FlowProducer, Queue, QueueEvents, Worker } from "bullmq";

const options = { connection: { host: "127.0.0.1", port: Number(env.TACIT_PORT) } };

const handlers = {
  async record({ data: path }) {
    writeFileSync(`${path}.started`, "");
    while (existsSync(`${path}.hold`)) await setTimeout(50);
    writeFileSync(`${path}.done`, "");
  },
  async shout(job) {
    await job.updateProgress(50);
    return job.data.toUpperCase();
  },
  async join(job) {
    return Object.values(await job.getChildrenValues()).sort().join(" ");
  },
  async fail(job) {
    throw new Error(`attempt ${job.attemptsStarted}`);
  },
};

async function check(queue) {
  const [events, flows] = [new QueueEvents("jobs", options), new FlowProducer(options)];
  await events.waitUntilReady();
  const result = async (...job) => (await queue.add(...job)).waitUntilFinished(events);

  assert.equal(await result("shout", "zoë"), "ZOË");
  assert.equal(await result("shout", "a".repeat(50_000), { delay: 500 }), "A".repeat(50_000));
  await assert.rejects(result("fail", {}, { attempts: 3, backoff: 100 }), /attempt 3/);

  const children = ["b", "a"].map((data) => ({ name: "shout", queueName: "jobs", data }));
  const flow = await flows.add({ name: "join", queueName: "jobs", children });
  assert.equal(await flow.job.waitUntilFinished(events), "A B");

  const order = [];
  events.on("completed", ({ returnvalue }) => order.push(returnvalue));
  await queue.pause();
  const last = await queue.add("shout", "later", { priority: 9 });
  await queue.add("shout", "sooner", { priority: 1 });
  await queue.resume();
  await last.waitUntilFinished(events);
  assert.deepEqual(order.slice(-2), ["SOONER", "LATER"]);

  assert.equal((await queue.getJob(last.id)).progress, 50);
  const counts = await queue.getJobCounts("completed", "failed", "active");
  assert.deepEqual(counts, { completed: 7, failed: 1, active: 0 });
  await queue.obliterate();
  assert.equal(await queue.getCompletedCount(), 0);
  await Promise.all([events.close(), flows.close()]);
}

const [command, ...paths] = argv.slice(2);
if (command === "work") {
  const worker = new Worker("jobs", (job) => handlers[job.name](job), options);
  worker.on("error", (error) => stderr.write(`${error}\n`));
} else {
  const queue = new Queue("jobs", options);
  for (const path of paths) await queue.add("record", path);
  if (command === "check") await check(queue);
  await queue.close();
}
