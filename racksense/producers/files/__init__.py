"""Logs and recordings, in any order and state, as one stream of telemetry in time order."""

from racksense.producers.files.formats.avro import RecordingWriter
from racksense.producers.files.options import ReadOptions
from racksense.producers.files.recording import Recording, open_recording

__all__ = ["ReadOptions", "Recording", "RecordingWriter", "open_recording"]
