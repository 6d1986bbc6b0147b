"""Run by Weblate's own Python: saves its settings forms, and asks as its editor does."""

import json
import os
import sys
import tempfile
from types import SimpleNamespace

import django
from django.conf import settings
from weblate import settings_example

address, key, text = sys.argv[1:]
values = {name: value for name, value in vars(settings_example).items() if name.isupper()}
values |= {
    "DATA_DIR": tempfile.mkdtemp(dir=os.curdir),
    "SECRET_KEY": "test",
    "SITE_DOMAIN": "localhost",
    "CACHES": {"default": {"BACKEND": "django.core.cache.backends.locmem.LocMemCache"}},
    "LOGGING": {"version": 1},
}
settings.configure(**values | {"CACHE_DIR": values["DATA_DIR"]})
django.setup()

from weblate.machinery.libretranslate import LibreTranslateTranslation  # noqa: E402
from weblate.machinery.modernmt import ModernMTTranslation  # noqa: E402

answers = {}
for kind in LibreTranslateTranslation, ModernMTTranslation:
    form = kind.settings_form(kind, data={"url": f"{address}/", "key": key})
    assert form.is_valid(), form.errors
    service = kind(form.serialize_form())
    assert service.is_supported("en", "fr") and not service.is_supported("en", "de")
    found = service.download_multiple_translations("en", "fr", [(text, None)])
    answers[kind.name] = found[text][0]["text"]

# A unit in a project with a glossary, which Weblate would read from its database.
project = SimpleNamespace(project=SimpleNamespace(id=1))
unit = SimpleNamespace(translation=SimpleNamespace(component=project, log_debug=lambda *_: None))
for wording in "bilan", "étude":  # the second takes the place of the first
    service.get_glossary_tsv = lambda *_, wording=wording: f"report\t{wording}"
    (found,) = service.download_translations("en", "fr", text, unit, None)
answers |= {"with a glossary": found["text"], "glossaries": len(service.list_glossaries())}
print(json.dumps(answers))
