// Two Socket.IO servers that reach each other's clients through the Redis adapter.

import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { once } from "node:events";
import { createServer } from "node:http";
import { env } from "node:process";
import { test } from "node:test";

import { createAdapter, createShardedAdapter } from "@socket.io/redis-adapter";
import { createClient } from "redis";
import { Server } from "socket.io";
import { io } from "socket.io-client";

/** Starts a server, with one client that is in `room`. */
async function start(context, adapter, room) {
  const publisher = createClient({ url: `redis://127.0.0.1:${env.TACIT_PORT}` });
  const subscriber = publisher.duplicate();
  await Promise.all([publisher.connect(), subscriber.connect()]);
  const http = createServer().listen(0, "127.0.0.1");
  await once(http, "listening");
  const server = new Server(http, { adapter: adapter(publisher, subscriber) });
  const client = io(`http://127.0.0.1:${http.address().port}`);
  context.after(async () => {
    client.close();
    await server.close();
    await Promise.all([publisher.close(), subscriber.close()]);
  });
  const [socket] = await once(server, "connection");
  await socket.join(room);
  // The adapter does not wait for its subscriptions. This reply comes after theirs.
  await subscriber.ping();
  return { server, client };
}

const next = (client, event) => new Promise((resolve) => client.once(event, resolve));

for (const adapter of [createAdapter, createShardedAdapter]) {
  test(adapter.name, { timeout: 60_000 }, async (context) => {
    const [east, west] = [await start(context, adapter, "east"), await start(context, adapter, "west")];

    const scan = Buffer.alloc(50_000, "\x00\r\n");
    const received = [east, west].map(({ client }) => next(client, "scan"));
    east.server.emit("scan", scan);
    assert.deepEqual(await Promise.all(received), [scan, scan]);

    const news = next(west.client, "news");
    east.server.to("east").emit("news", "for the east");
    east.server.to("west").emit("news", "for the west");
    assert.equal(await news, "for the west");

    // These ask the server how many others are subscribed, and wait for as many answers.
    const ids = (await west.server.fetchSockets()).map(({ id }) => id);
    assert.deepEqual(ids.sort(), [east.client.id, west.client.id].sort());
    west.server.on("double", (number, answer) => answer(2 * number));
    assert.deepEqual(await east.server.serverSideEmitWithAck("double", 21), [42]);
  });
}
