from random import Random

from racksense.kafka.admin import Admin
from racksense.kafka.clients import new_producer
from racksense.schemas.topics import STATUS, partition_of


def test_keys_fall_where_librdkafka_puts_them(kafka):
    kafka = kafka.model_copy(update={"detector_partitions": 7})
    Admin(kafka).ensure_topics()
    random, placed = Random(1), {}
    keys = {"".join(random.choices("abn019-./é漢🔥", k=random.randrange(1, 40))) for _ in range(500)}

    def note(error, message):
        placed[message.key().decode()] = error or message.partition()

    producer = new_producer(kafka)
    for key in keys:
        producer.produce(kafka.name(STATUS), b"", key, on_delivery=note)
    producer.flush(30)
    assert placed == {key: partition_of(key, 7) for key in keys}
