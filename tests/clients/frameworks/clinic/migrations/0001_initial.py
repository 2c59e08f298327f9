from typing import ClassVar

from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True
    dependencies: ClassVar = [migrations.swappable_dependency(settings.AUTH_USER_MODEL)]
    operations: ClassVar = [
        migrations.CreateModel(
            name="Visit",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, verbose_name="ID")),
                ("doctor", models.ForeignKey(settings.AUTH_USER_MODEL, on_delete=models.CASCADE)),
                ("slot", models.IntegerField()),
                ("notes", models.JSONField(default=dict)),
            ],
        ),
        migrations.AddConstraint(
            model_name="visit",
            constraint=models.UniqueConstraint(
                fields=["doctor", "slot"], name="one_visit_in_a_slot"
            ),
        ),
    ]
