"""System identification: from logs to a model, with its noise, its delay, and how sure each is."""

from rigloop_trainer.identification.findings import Cause, Finding
from rigloop_trainer.identification.identifying import identify
from rigloop_trainer.identification.result import Identification, load_model

__all__ = ["Cause", "Finding", "Identification", "identify", "load_model"]
