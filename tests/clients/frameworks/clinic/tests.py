from concurrent.futures import ThreadPoolExecutor

from django.contrib.auth.models import User
from django.db import IntegrityError, connection, transaction
from django.test import TransactionTestCase

from .models import Visit


class Visits(TransactionTestCase):
    def setUp(self) -> None:
        self.doctor = User.objects.create(username="doctor")

    def test_notes_are_searched(self) -> None:
        visits = (Visit(doctor=self.doctor, slot=n, notes={"room": n % 10}) for n in range(2000))
        Visit.objects.bulk_create(visits)
        self.assertEqual(Visit.objects.filter(notes__room=3).count(), 200)

    def test_a_failed_transaction_leaves_nothing(self) -> None:
        with self.assertRaises(IntegrityError), transaction.atomic():
            for _ in range(2):
                Visit.objects.create(doctor=self.doctor, slot=1)
        self.assertFalse(Visit.objects.exists())

    def test_one_of_eight_gets_the_slot(self) -> None:
        def book(_: int) -> bool:
            try:
                return Visit.objects.get_or_create(doctor=self.doctor, slot=1)[1]
            finally:
                connection.close()

        with ThreadPoolExecutor(8) as pool:
            self.assertEqual(sum(pool.map(book, range(8))), 1)
