"""A stream's topics: how they are made, and what is asked of those that someone else made."""

import logging
from contextlib import suppress

from kafka import KafkaAdminClient, errors
from kafka.admin import ConfigResource

from streams.errors import StreamError

logger = logging.getLogger(__name__)
Settings = dict[str, str]

COPIES = 3  # of each record, where there are as many brokers
LARGEST_RECORD = 32 << 20  # far above any fit segment, so that an unfit one is shown, not lost
# The log is the truth, so nothing may expire or be compacted.
KEEP_ALL = {"retention.ms": "-1", "retention.bytes": "-1", "cleanup.policy": "delete"}
HELPFUL = {
    "message.timestamp.type": "LogAppendTime",  # a clock that senders can't set
    "compression.type": "uncompressed",  # whatever a sender used, our clients can read it
    "max.message.bytes": str(LARGEST_RECORD),
}
MORE_WILL_DO = ("max.message.bytes", "min.insync.replicas")
REFUSALS = (errors.PolicyViolationError, errors.InvalidConfigurationError)


def prepare(admin: KafkaAdminClient, names: list[str]) -> None:
    """Makes the topics that are missing. Refuses one that could lose records and can't be set."""
    copies = min(COPIES, len(admin.describe_cluster()["brokers"]))
    for topic in admin.describe_topics(names):
        if topic["error_code"]:
            with suppress(errors.TopicAlreadyExistsError):  # another role was quicker
                _create(admin, topic["name"], copies)
    admin.wait_for_topics(names)
    # An admin may have made them, or a sender that came first, with a week's retention.
    for topic in admin.describe_topics(names):
        if topic["error_code"]:  # this broker has not heard of it yet
            raise errors.for_code(topic["error_code"])(topic["name"])
        _configure(admin, topic["name"], len(topic["partitions"][0]["replica_nodes"]))


def _settings(copies: int) -> tuple[Settings, Settings]:
    """Those that safety needs, and those that we can do without."""
    flush = {"flush.messages": "1"}  # on disk before it is acknowledged
    if copies == 1:
        return KEEP_ALL | flush, HELPFUL
    # Of two copies, to ask for both would stop the stream whenever one broker is away.
    return KEEP_ALL, HELPFUL | (flush if copies == 2 else {"min.insync.replicas": "2"})


def _create(admin: KafkaAdminClient, name: str, copies: int) -> None:
    needed, helpful = _settings(copies)
    shape = {"num_partitions": 1, "replication_factor": copies}
    try:
        try:
            admin.create_topics({name: shape | {"configs": needed | helpful}})
        except REFUSALS:  # managed services allow only some settings
            admin.create_topics({name: shape | {"configs": needed}})
    except (*REFUSALS, errors.TopicAuthorizationFailedError) as error:
        raise StreamError(
            f"{name}: Kafka won't let us make it ({type(error).__name__}); "
            f"have an admin make it, with one partition and {_listed(needed)}"
        ) from error


def _configure(admin: KafkaAdminClient, name: str, copies: int) -> None:
    needed, helpful = _settings(copies)
    found = admin.describe_configs([ConfigResource("topic", name)], config_filter="all")
    refused = {}
    for key, wanted in (needed | helpful).items():
        value = found["topic"][name].get(key, {}).get("value")
        if value == wanted or (key in MORE_WILL_DO and int(value or 0) > int(wanted)):
            continue
        # One at a time, since a broker refuses a whole request for any one setting in it.
        change = [ConfigResource("topic", name, {key: wanted})]
        if admin.alter_configs(change, raise_on_unknown=False)["topic"][name] != "OK":
            refused[key] = wanted
    if unsafe := {key: value for key, value in refused.items() if key in needed}:
        raise StreamError(
            f"{name}: it could lose records, and Kafka won't let us change that; "
            f"have an admin set {_listed(unsafe)}, and let us describe its settings"
        )
    if refused:
        logger.info("%s: going on without %s, which Kafka won't let us set", name, _listed(refused))


def _listed(settings: Settings) -> str:
    return ", ".join(f"{key}={value}" for key, value in settings.items())
