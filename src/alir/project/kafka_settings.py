"""The settings of a Kafka source."""

from alir.project.source_settings import SourceSettings


class KafkaSettings(SourceSettings, kw_only=True, frozen=True):
    url: str
