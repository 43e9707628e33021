"""What a run is expected to take, from the figures in docs/performance.md."""

import shapely

from hedgemap.sources.delivery import Delivery, Role

START_S = 2
OUTPUT_MB_PER_KM2 = 2.5
_SEGMENTING_CPU_S_PER_KM2 = 1.6
_DRAWING_CPU_S_PER_KM2 = 2.0
_CPU_S_PER_POINT = 5e-7
_WORK_MB_PER_KM2 = 20
_POINT_WORK_MB_PER_KM2 = 32


def covered_km2(delivery: Delivery) -> float:
    """Roughly: the largest source's files, or the area of interest if that is smaller."""
    area_m2 = max(shapely.area(boxes).sum() for role, boxes in delivery.footprints.items() if role != Role.dtm)
    return float(min(area_m2, delivery.region.wanted.area) if delivery.region.wanted else area_m2) / 1e6


def lidar_cpu_s(delivery: Delivery) -> float:
    return sum(cloud.header.count for cloud, _ in delivery.wanted_clouds()) * _CPU_S_PER_POINT


def vectorise_cpu_s(delivery: Delivery) -> float:
    return covered_km2(delivery) * _DRAWING_CPU_S_PER_KM2


def map_cpu_s(delivery: Delivery) -> float:
    return lidar_cpu_s(delivery) + covered_km2(delivery) * _SEGMENTING_CPU_S_PER_KM2 + vectorise_cpu_s(delivery)


def work_mb(delivery: Delivery) -> float:
    return covered_km2(delivery) * (_WORK_MB_PER_KM2 + _POINT_WORK_MB_PER_KM2 * bool(delivery.clouds))
