"""Made-up brokers for the corpus. Their addresses are only ever data."""

from harness.registration import Queues, Registration

TWO_TOPICS = {"orders": Queues(8, 8), "payments": Queues(4, 2, perm=7)}


def member(name: str, host: int, broker_id: int = 0, cluster: str = "east") -> Registration:
    return Registration(cluster, name, f"127.0.1.{host}:10911", broker_id, TWO_TOPICS)
