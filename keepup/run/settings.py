"""Every setting, and how the places that give them are merged."""

import difflib
import json
import os
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import parse_qsl, urlencode

from pydantic import (
    BaseModel,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationError,
    field_validator,
)

from consumers.errors import RunError
from consumers.learner.state import Plan
from keepup.experiments.settings import Baseline, Split, Sweep
from keepup.server.dashboard.settings import Dashboard
from keepup.server.settings import Web
from producers.languages import parse_pair
from streams.connection import Security
from streams.cutting import Rule
from trainer.learning import strategies
from trainer.settings import (
    Decoding,
    Gate,
    Memory,
    ModelOptions,
    Online,
    Parts,
    Precision,
    Section,
    Stages,
)

Values = dict[str, Any]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$")]
_SERVER = r"(\[[0-9a-fA-F:]+\]|[\w.-]+):\d{1,5}"
# What Kubernetes and Docker's links set for a neighbour called keepup, keepup-db or the like.
_LINK_VARIABLE = re.compile(
    r"KEEPUP_([A-Z0-9]+_)*(SERVICE_(HOST|PORT)(_\w+)?=|PORT_\d+_(TCP|UDP|SCTP)(_\w+)?="
    r"|PORT=(tcp|udp|sctp)://|NAME=/|ENV_\w+=)"
)
_EXPECTED = {  # where pydantic's own message would not help
    "kafka": "write HOST:PORT",
    "db": "write a postgresql or sqlite URL, such as postgresql://user@host/keepup",
    "stage": "write 1 to 1000000, or day",
}


class Settings(Section):
    pair: str | None = None
    """Source and target language, such as `en-fr`."""
    model: str | None = None
    """An OpenNMT-py checkpoint, or a T5, Marian, NLLB or M2M100 folder or hub name."""
    strategy: strategies.Strategy = "hybrid"
    """`hybrid`, `frozen`, `stages`, `online` or `batch`."""
    stage: Annotated[int, Field(ge=1, le=1_000_000)] | Literal["day"] = 3000
    """Sentences in a stage, or `day`. Under `frozen` and `online` a stage is only a report."""
    delay: Annotated[int, Field(ge=0, le=100_000)] = 0
    """Sentences that are translated before an edit arrives. A flush brings all that are due."""
    seed: Annotated[int, Field(ge=0, lt=1 << 20)] = 0
    """With each batch's position, it seeds shuffling and dropout."""
    precision: Precision = "auto"
    """`fp32`, `bf16`, or `auto`: bf16 where the hardware has it; a CPU decodes quantised."""
    device: Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")] = "auto"
    """`cpu`, `cuda`, `cuda:N`, or `auto`: CUDA when present."""
    threads: Annotated[int, Field(ge=1, le=1024)] | None = None
    """CPU threads. Unset, torch chooses."""
    tests: dict[Name, str] = Field(default={})
    """Test sets, as `tests.NAME = FILE`; two aligned files are joined by a comma."""
    terms: str | None = None
    """A list of terms to follow: a table, or TBX."""
    test_every: PositiveInt = 3000
    """Sentences between tests, counted at the ends of stages. A flush also tests."""
    keep_versions: NonNegativeInt = 3
    """Stages whose versions are kept, and as many distinct weights. Older ones thin out."""
    pinned: tuple[int, ...] = ()
    """Versions that are saved when reached and never removed, such as `[10, 20]`."""
    baseline_file: Path | None = None
    """A file in which runs share the frozen model's translations, so that each is made once."""
    kafka: Annotated[str, Field(pattern=rf"^{_SERVER}(,{_SERVER})*$")] | None = None
    """`HOST:PORT`, or several with commas. Unset, the log is a file in the run folder."""
    db: Annotated[str, Field(pattern=r"^(postgres(ql)?(\+\w+)?|sqlite)://")] | None = None
    """A `postgresql://` URL. Unset, results go to SQLite in the run folder."""
    stream: Name | None = None
    """Names the topics and the database's rows. Unset, it is the run folder's name."""
    trainer_id: str | None = None
    """Made up for each run. Give a lost run folder's, to rebuild it from its Kafka stream."""
    loading: ModelOptions = ModelOptions()
    decoding: Decoding = Decoding()
    stages: Stages = Stages()
    online: Online = Online()
    memory: Memory = Memory()
    gate: Gate = Gate()
    web: Web = Web()
    dashboard: Dashboard = Dashboard()
    security: Security = Security()
    split: Split = Split()
    baseline: Baseline = Baseline()
    sweep: Sweep = Sweep()

    @field_validator("pair")
    @classmethod
    def _plain_pair(cls, pair: str | None) -> str | None:
        return pair and "-".join(parse_pair(pair))

    @field_validator("strategy", "stage", "precision", "device", mode="before")
    @classmethod
    def _any_case(cls, value: Any) -> Any:
        return value.strip().lower() if isinstance(value, str) else value

    @property
    def languages(self) -> tuple[str, str]:
        if self.pair is None:
            raise RunError("--pair is needed, such as --pair en-fr")
        return parse_pair(self.pair)

    @property
    def parts(self) -> Parts:
        names = *strategies.PARTS, "seed", "delay", "decoding"
        return strategies.parts(self.strategy, **{name: getattr(self, name) for name in names})

    @property
    def rule(self) -> Rule:
        parts = self.parts
        updates = 1 if parts.online else self.memory.update if parts.memory or parts.gate else 0
        return Rule(stage=self.stage, updates=updates)

    @property
    def plan(self) -> Plan:
        return Plan(
            **dict(self.parts),
            pair="-".join(self.languages),
            strategy=self.strategy,
            rule=self.rule,
            precision=self.precision,
        )

    def storable(self) -> Values:
        """All but passwords, the address to listen on, and what only the experiments read."""
        left_out: Values = {
            "security": {"password"},
            "web": {"token", "host", "cert_file", "key_file"},
        }
        left_out |= dict.fromkeys(("split", "baseline", "sweep"), True)
        values = self.model_dump(mode="json", exclude=left_out)
        return values | {"db": self.db and _without_password(self.db)}


def given(config: Path | None, assignments: Sequence[str], options: Values) -> Values:
    """What the user said this time. Options beat --set, which beats variables, then the file."""
    values = _from_file(config) if config else {}
    for name, text in os.environ.items():
        if name.startswith("KEEPUP_") and text and not _LINK_VARIABLE.match(f"{name}={text}"):
            key = name.removeprefix("KEEPUP_").lower().replace("__", ".")
            values = merged(values, _assigned(key, text, name))
    values = merged(values, assigned(assignments))
    return _anchored(merged(values, {k: v for k, v in options.items() if v not in (None, {})}))


def assigned(assignments: Sequence[str]) -> Values:
    values: Values = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise RunError(f"--set {assignment}: write it as section.key=value")
        values = merged(values, _assigned(key.strip(), text, "--set"))
    return values


def resumed(stored: Values, given: Values) -> Settings:
    """A run's settings. Opening a port to others is said each time, though 0.3.0 stored it."""
    web = {key: value for key, value in stored.get("web", {}).items() if key != "host"}
    return validated(merged(stored | {"web": web}, given))


def merged(below: Values, above: Values) -> Values:
    both = {
        key: merged(below[key], above[key])
        for key in below.keys() & above.keys()
        if isinstance(below[key], dict) and isinstance(above[key], dict)
    }
    return below | above | both


def validated(values: Values) -> Settings:
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        path = ".".join(map(str, first["loc"]))
        key = next((k for k, _ in keys() if f"{path}.".startswith(f"{k}.")), path)
        shown = "" if key.startswith(("security", "db", "web.token")) else f" = {first['input']!r}"
        raise RunError(f"{key}{shown}: {_EXPECTED.get(key, first['msg'])}") from error


def keys(section: type[BaseModel] = Settings, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each setting's dotted name, with its pydantic field."""
    for name, field in section.model_fields.items():
        if isinstance(field.default, BaseModel):
            yield from keys(type(field.default), f"{prefix}{name}.")
        else:
            yield prefix + name, field


def _from_file(path: Path) -> Values:
    try:
        document = tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise RunError(f"{path}: not TOML in UTF-8: {error}") from error

    def assignments(table: Mapping[str, Any], prefix: str) -> Values:
        values: Values = {}
        for key, value in table.items():
            if isinstance(value, dict):
                values = merged(values, assignments(value, f"{prefix}{key}."))
            else:
                values = merged(values, _assigned(prefix + key, value, str(path)))
        return values

    return assignments(document, "")


def _assigned(key: str, value: Any, place: str) -> Values:
    section, _, name = key.partition(".")
    if section.lower() == "tests" and name:
        return {"tests": {name: value}}
    known, key = dict(keys()), key.lower().replace("-", "_")
    if key not in known:
        hint = "".join(f"; did you mean {k}?" for k in difflib.get_close_matches(key, known, 1))
        raise RunError(f"{place}: there is no setting {key}{hint}")
    if isinstance(value, str) and isinstance(known[key].default, tuple):
        try:
            value = json.loads(value) if value.startswith("[") else value.split(",")
        except ValueError as error:
            raise RunError(f"{place}: {key} is not a list, such as [1, 2]") from error
    section, _, name = key.partition(".")
    return {section: {name: value} if name else value}


def named_files(value: str) -> list[Path]:
    """One path, or several joined by commas."""
    return [Path(part) for part in ([value] if Path(value).exists() else value.split(","))]


def _anchored(value: Any, key: str = "") -> Any:
    """Paths made absolute, since the run remembers them for commands given elsewhere."""
    if isinstance(value, dict):
        return {k: _anchored(v, key if key == "tests" else k) for k, v in value.items()}
    if isinstance(value, list):
        return [_anchored(item, key) for item in value]
    if isinstance(value, str) and re.fullmatch(r"model|tokenizer|tests|terms|\w+_file", key):
        paths = named_files(value)
        if key == "baseline_file" or all(path.exists() for path in paths):
            return ",".join(str(path.absolute()) for path in paths)
    return value


def _without_password(url: str) -> str:
    address, _, query = re.sub(r"(://[^:/@]*):.*@", r"\1@", url).partition("?")
    kept = urlencode([item for item in parse_qsl(query) if "password" not in item[0]])
    return f"{address}?{kept}" if kept else address
