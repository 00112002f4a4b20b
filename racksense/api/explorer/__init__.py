"""One cluster, host, GPU or MIG instance: what it is, and how it has behaved."""

from fastapi import APIRouter

from racksense.api.explorer import correlation, devices, peers, series

router = APIRouter(tags=["Explorer"])
for _module in (devices, series, peers, correlation):
    router.include_router(_module.router)
