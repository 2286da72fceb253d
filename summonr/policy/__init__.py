"""What an agent may do, and what it must not see."""

from summonr.policy.decision import Decision
from summonr.policy.policy import Policy
from summonr.policy.redact import Redactor

__all__ = ["Decision", "Policy", "Redactor"]
