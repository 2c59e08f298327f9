// For the benchmark: adds and runs BullMQ jobs that do nothing, and prints how many ended a second.
//
//     TACIT_PORT=6379 node bullmq_rate.js JOBS CONCURRENCY

import assert from "node:assert/strict";
import { performance } from "node:perf_hooks";
import { argv, env, stdout } from "node:process";

import { Queue, Worker } from "bullmq";

const [jobs, concurrency] = argv.slice(2).map(Number);
const connection = { host: "127.0.0.1", port: Number(env.TACIT_PORT) };
const queue = new Queue("rate", { connection });
const worker = new Worker("rate", async (job) => job.data.number, { connection, concurrency });
await Promise.all([queue.waitUntilReady(), worker.waitUntilReady()]);

let [added, completed] = [0, 0];
const finished = new Promise((resolve, reject) => {
  worker.on("completed", () => ++completed === jobs && resolve());
  worker.on("error", reject);
});
async function produce() {
  while (added < jobs) await queue.add("nothing", { number: added++ });
}

const start = performance.now();
await Promise.all([finished, ...Array.from({ length: concurrency }, produce)]);
const seconds = (performance.now() - start) / 1000;

assert.equal(await queue.getCompletedCount(), jobs);
await Promise.all([worker.close(), queue.close()]);
stdout.write(`${jobs / seconds}\n`);
