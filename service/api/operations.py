"""Health and metrics."""

from prometheus_client import CONTENT_TYPE_LATEST

from service.api import metrics, replies
from service.api.call import Call, Reply
from service.api.routes import NO_KEY, Routes
from service.domain.checks import Json

routes = Routes("operations")


@routes.on("GET", "/health/live", NO_KEY, replies={200: replies.shaped(status=str)})
def live(call: Call) -> Json:
    """The process answers."""
    return {"status": "live"}


@routes.on(
    "GET",
    "/health/ready",
    NO_KEY,
    replies={200: replies.shaped(status=str, live_version=(int, None))},
)
def ready(call: Call) -> Json:
    """The database answers."""
    return {"status": "ready", "live_version": call.installation.cache.live_version}


@routes.on("GET", "/metrics", "read", replies={200: None})
def prometheus(call: Call) -> Reply:
    """Latency, decisions and jobs, for Prometheus."""
    return Reply(metrics.exposition(call.installation), media_type=CONTENT_TYPE_LATEST)
