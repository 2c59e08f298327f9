"""A chat room on each of the two Redis layers of Channels."""

import asyncio
import os
import unittest

import django
from asgiref.testing import ApplicationCommunicator
from channels.generic.websocket import AsyncWebsocketConsumer
from channels.layers import get_channel_layer
from django.conf import settings

LAYERS = {
    "core": "channels_redis.core.RedisChannelLayer",
    "pubsub": "channels_redis.pubsub.RedisPubSubChannelLayer",
}
PATIENCE = 30


class Chat(AsyncWebsocketConsumer):
    async def connect(self) -> None:
        await self.channel_layer.group_add(self.scope["room"], self.channel_name)
        await self.accept()

    async def receive(self, text_data: str) -> None:
        await self.channel_layer.group_send(self.scope["room"], {"type": "said", "text": text_data})

    async def said(self, event: dict[str, str]) -> None:
        await self.send(event["text"])

    async def disconnect(self, _: int) -> None:
        await self.channel_layer.group_discard(self.scope["room"], self.channel_name)


class Layers(unittest.IsolatedAsyncioTestCase):
    async def join(self, layer: str, room: str) -> ApplicationCommunicator:
        consumer = type("Chat", (Chat,), {"channel_layer_alias": layer})
        socket = ApplicationCommunicator(consumer(), {"type": "websocket", "room": room})
        await socket.send_input({"type": "websocket.connect"})
        self.assertEqual((await socket.receive_output(PATIENCE))["type"], "websocket.accept")
        return socket

    async def chat(self, layer: str) -> None:
        # The two aliases have connections of their own, as two web servers would.
        ann, bob = await self.join(layer, "ward"), await self.join(f"other {layer}", "ward")
        eve = await self.join(layer, "lobby")
        # The pub/sub layer does not wait for the server to confirm a subscription.
        await asyncio.sleep(1)

        lines = ["Zoë is here", "scan " * 10_000, *map(str, range(20))]
        for line in lines:
            await ann.send_input({"type": "websocket.receive", "text": line})
        for socket in [ann, bob]:
            heard = [(await socket.receive_output(PATIENCE))["text"] for _ in lines]
            self.assertEqual(heard, lines)

        await get_channel_layer(f"other {layer}").group_send(
            "lobby", {"type": "said", "text": "hi"}
        )
        self.assertEqual((await eve.receive_output(PATIENCE))["text"], "hi")
        for socket in [ann, bob, eve]:
            await socket.send_input({"type": "websocket.disconnect", "code": 1000})
            await socket.wait(PATIENCE)
        for alias in [layer, f"other {layer}"]:
            await get_channel_layer(alias).flush()

    async def test_the_core_layer(self) -> None:
        await self.chat("core")

    async def test_the_pubsub_layer(self) -> None:
        await self.chat("pubsub")


if __name__ == "__main__":
    config = {"hosts": [("127.0.0.1", int(os.environ["TACIT_PORT"]))]}
    settings.configure(
        CHANNEL_LAYERS={
            alias: {"BACKEND": backend, "CONFIG": config}
            for name, backend in LAYERS.items()
            for alias in [name, f"other {name}"]
        }
    )
    django.setup()
    unittest.main()
