"""The whole fleet at one moment: in a few numbers, and GPU by GPU."""

from fastapi import APIRouter

from racksense.api.overview import gpu_map, numbers, unhealthy

router = APIRouter(tags=["Overview"])
for _module in (numbers, gpu_map, unhealthy):
    router.include_router(_module.router)
