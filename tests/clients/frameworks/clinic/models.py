from typing import ClassVar

from django.conf import settings
from django.db import models


class Visit(models.Model):
    doctor = models.ForeignKey(settings.AUTH_USER_MODEL, on_delete=models.CASCADE)
    slot = models.IntegerField()
    notes = models.JSONField(default=dict)

    class Meta:
        constraints: ClassVar = [
            models.UniqueConstraint(fields=["doctor", "slot"], name="one_visit_in_a_slot")
        ]
