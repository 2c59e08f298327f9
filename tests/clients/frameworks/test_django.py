"""Django's cache and sessions, each in a numbered database of its own."""

import os
import unittest

import django
from django.conf import settings
from django.core.cache import cache
from django.http import HttpRequest, HttpResponse
from django.test import Client
from django.urls import path
from django.views.decorators.cache import cache_page
from redis import Redis

URL = f"redis://127.0.0.1:{os.environ['TACIT_PORT']}"
EDITIONS = iter(range(100))


def visit(request: HttpRequest) -> HttpResponse:
    request.session["visits"] = request.session.get("visits", 0) + 1
    return HttpResponse(str(request.session["visits"]))


def leave(request: HttpRequest) -> HttpResponse:
    request.session.flush()
    return HttpResponse()


def news(_: HttpRequest) -> HttpResponse:
    return HttpResponse(f"edition {next(EDITIONS)} " * 5000)


class Site(unittest.TestCase):
    def setUp(self) -> None:
        self.databases = [Redis.from_url(f"{URL}/{number}") for number in range(3)]
        self.databases[0].flushall()

    def sizes(self) -> list[int]:
        return [database.dbsize() for database in self.databases]

    def test_each_visitor_has_a_session(self) -> None:
        ann, bob = Client(), Client()
        visits = [visitor.get("/visit").content for visitor in [ann, ann, bob, ann]]
        self.assertEqual(visits, [b"1", b"2", b"1", b"3"])
        self.assertEqual(self.sizes(), [0, 0, 2])
        ann.get("/leave")
        self.assertEqual(self.sizes(), [0, 0, 1])
        self.assertEqual(ann.get("/visit").content, b"1")

    def test_clearing_the_cache_leaves_other_databases_alone(self) -> None:
        visitor = Client()
        self.databases[0].set(cache.make_key("name"), "kept")
        cache.set("name", "cleared")
        visitor.get("/visit")
        page = visitor.get("/news").content
        self.assertEqual(visitor.get("/news").content, page)

        cache.clear()
        self.assertEqual(self.sizes(), [1, 0, 1])
        self.assertIsNone(cache.get("name"))
        self.assertNotEqual(visitor.get("/news").content, page)
        self.assertEqual(visitor.get("/visit").content, b"2")
        self.assertEqual(self.databases[0].get(cache.make_key("name")), b"kept")


if __name__ == "__main__":
    backend = "django.core.cache.backends.redis.RedisCache"
    settings.configure(
        ALLOWED_HOSTS=["testserver"],
        CACHES={
            "default": {"BACKEND": backend, "LOCATION": f"{URL}/1"},
            "sessions": {"BACKEND": backend, "LOCATION": f"{URL}/2"},
        },
        MIDDLEWARE=["django.contrib.sessions.middleware.SessionMiddleware"],
        ROOT_URLCONF=__name__,
        SECRET_KEY="test",
        SESSION_CACHE_ALIAS="sessions",
        SESSION_ENGINE="django.contrib.sessions.backends.cache",
    )
    django.setup()
    urlpatterns = [path("visit", visit), path("leave", leave), path("news", cache_page(1000)(news))]
    unittest.main()
