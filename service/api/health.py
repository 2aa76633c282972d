"""The routes for health checks and metrics."""

from msgspec import Struct
from prometheus_client import CONTENT_TYPE_LATEST

from service.api import metrics
from service.api.call import TEXT, Call, Reply
from service.api.routes import NO_KEY, Routes

routes = Routes("operations")


class Health(Struct, frozen=True):
    status: str


class Readiness(Health, frozen=True):
    live_version: int | None


@routes.on("GET", "/health/live", NO_KEY)
def live(call: Call) -> Health:
    """The process answers."""
    return Health("live")


@routes.on("GET", "/health/ready", NO_KEY)
def ready(call: Call) -> Readiness:
    """The database answers."""
    return Readiness("ready", call.installation.cache.live_version)


@routes.on("GET", "/metrics", "read", replies={200: TEXT})
def prometheus(call: Call) -> Reply:
    """Latency, decisions and jobs, for Prometheus."""
    return Reply(metrics.exposition(call.installation), media_type=CONTENT_TYPE_LATEST)
