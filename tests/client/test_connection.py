import subprocess
import sys


def test_an_agent_can_make_a_kafka_client_without_the_servers_packages():
    program = """
import sys
from racksense.client.connection import KafkaClient, connect
from racksense.config import Config
assert isinstance(connect(Config(kafka={"brokers": ["127.0.0.1:1"]})), KafkaClient)
print(sorted({"pyarrow", "chdb", "faust", "fastapi"} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
