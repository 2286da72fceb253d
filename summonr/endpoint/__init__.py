"""Endpoints: the built-in providers, the start rule, effort and prices.

`summonr.endpoint.browse` lists endpoints and models, and `summonr.endpoint.auth` signs in.
"""

from summonr.endpoint.directory import endpoint_names, is_endpoint, provider_keys
from summonr.endpoint.effort import Thinking, effort_levels, thinking
from summonr.endpoint.endpoint import Effort, Endpoint, ModelRow
from summonr.endpoint.families import uses_apply_patch
from summonr.endpoint.presets import built_in
from summonr.endpoint.price import Price
from summonr.endpoint.recent import remember, remember_effort
from summonr.endpoint.start import Choice, choose, choose_role

__all__ = [
    "Choice",
    "Effort",
    "Endpoint",
    "ModelRow",
    "Price",
    "Thinking",
    "built_in",
    "choose",
    "choose_role",
    "effort_levels",
    "endpoint_names",
    "is_endpoint",
    "provider_keys",
    "remember",
    "remember_effort",
    "thinking",
    "uses_apply_patch",
]
