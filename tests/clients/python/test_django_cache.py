"""Django's Redis cache back end, and what is built on it, on default settings."""

import os
import time
import unittest
from datetime import date

import django
from django.conf import settings
from django.contrib.sessions.backends.cache import SessionStore
from django.core.cache import cache
from django.http import HttpRequest, HttpResponse
from django.test import RequestFactory
from django.views.decorators.cache import cache_page


class Cache(unittest.TestCase):
    def setUp(self) -> None:
        cache.clear()

    def test_objects(self) -> None:
        chart = {"name": "Zoë", "born": date(1980, 2, 29), "scan": bytes(range(256)) * 100}
        cache.set("chart", chart)
        self.assertEqual(cache.get("chart"), chart)
        self.assertFalse(cache.add("chart", "other"))
        self.assertEqual(cache.get_or_set("new", 7), 7)
        self.assertIsNone(cache.get("chart", version=2))
        self.assertTrue(cache.delete("chart"))
        self.assertFalse(cache.has_key("chart"))

    def test_many(self) -> None:
        values = {f"key{n}": n for n in range(100)}
        self.assertEqual(cache.set_many(values), [])
        self.assertEqual(cache.get_many([*values, "absent"]), values)
        cache.delete_many(list(values)[1:])
        self.assertEqual(cache.get_many(values), {"key0": 0})
        cache.clear()
        self.assertEqual(cache.get_many(values), {})

    def test_counters(self) -> None:
        cache.set("count", 1)
        self.assertEqual(cache.incr("count", 10), 11)
        self.assertEqual(cache.decr("count"), 10)
        self.assertRaises(ValueError, cache.incr, "absent")

    def test_expiry(self) -> None:
        cache.set_many({"kept": 1, "brief": 2})
        self.assertTrue(cache.touch("kept", None))
        self.assertTrue(cache.touch("brief", 1))
        self.assertFalse(cache.touch("absent"))
        cache.set("never", 3, timeout=0)
        time.sleep(1.1)
        self.assertEqual(cache.get_many(["kept", "brief", "never"]), {"kept": 1})

    def test_sessions(self) -> None:
        session = SessionStore()
        session["user"] = 17
        session.save()
        key = session.session_key
        self.assertEqual(SessionStore(key)["user"], 17)
        session.flush()
        self.assertNotIn("user", SessionStore(key))

    def test_a_cached_view_runs_once(self) -> None:
        answers = iter([b"first", b"second"])

        @cache_page(1000)
        def view(_: HttpRequest) -> HttpResponse:
            return HttpResponse(next(answers))

        pages = [view(RequestFactory().get("/")).content for _ in range(2)]
        self.assertEqual(pages, [b"first", b"first"])


if __name__ == "__main__":
    backend = {
        "BACKEND": "django.core.cache.backends.redis.RedisCache",
        "LOCATION": f"redis://127.0.0.1:{os.environ['TACIT_PORT']}",
    }
    settings.configure(ALLOWED_HOSTS=["testserver"], CACHES={"default": backend}, SECRET_KEY="test")
    django.setup()
    unittest.main()
