"""Takes out of a skeleton what thinning made up: spurs, small loops and doubled junctions."""

import heapq
from collections.abc import Callable
from itertools import count

import numpy as np

from hedgemap.geometry.lines.graph import Graph, Path, straight

_SMALLEST_LOOP_M = 70


def prune(graph: Graph, shortfall: Callable[[Path, complex], float]) -> None:
    """Remove dead ends, the worst first, while `shortfall` of a path and its fork is positive."""
    queue: list[tuple[float, float, float, int, Path]] = []
    tickets = count()

    def fork_of(path: Path) -> complex | None:
        degrees = graph.degree(path.start), graph.degree(path.end)
        return None if min(degrees) > 1 or max(degrees) < 3 else path.start if degrees[0] > 1 else path.end

    def consider(path: Path) -> None:
        if (fork := fork_of(path)) is not None and (short := shortfall(path, fork)) > 0:
            tip = path.other(fork)
            heapq.heappush(queue, (-round(short, 3), tip.real, tip.imag, next(tickets), path))

    for path in graph.paths:
        consider(path)
    while queue:
        path = heapq.heappop(queue)[-1]
        if path in graph.paths and fork_of(path) is not None:
            for changed in graph.drop(path):
                consider(changed)


def spur_shortfall(path: Path, fork: complex) -> float:
    """A spur barely leaves the disc that fits at its fork."""
    tip, radius = path.other(fork), path.radius_at(fork)
    return 2 + 0.8 * radius - (abs(tip - fork) + path.radius_at(tip) - radius)


def open_loops(graph: Graph) -> None:
    """Cut each small loop at its thinnest path."""
    short = [path for path in graph.paths if path.length_m < _SMALLEST_LOOP_M]
    closed = [path for path in short if min(graph.degree(path.start), graph.degree(path.end)) > 1]
    touched = []
    for path in sorted(closed, key=lambda path: (round(float(path.radii.min()), 3), -round(path.length_m, 3))):
        if _has_way_round(graph, path):
            graph.remove(path)
            touched += [path.start, path.end]
    for node in touched:
        graph.heal(node)


def merge_forks(graph: Graph) -> None:
    """Two forks inside one crown or crossing are one junction."""
    for node in graph.nodes(3):
        for path in list(graph.at[node]):
            if path not in graph.paths or path.start == path.end:
                continue
            if graph.degree(path.other(node)) >= 3 and path.length_m < path.radii[0] + path.radii[-1] + 0.5:
                graph.remove(path)
                middle = len(path.places) // 2
                for fork in (path.start, path.end):
                    move_node(graph, fork, complex(path.places[middle]), float(path.radii[middle]))
                break


def settle_junctions(graph: Graph) -> None:
    """Thinning drags a junction towards its side branch. Put it where the paths that meet there point."""
    for node in graph.nodes(3):
        radius = max(path.radius_at(node) for path in graph.at[node])
        # Least squares over the paths' lines, held weakly to where the node is.
        normal_matrix, pull = 0.05 * np.eye(2), np.zeros(2)
        for path in (path.leaving(node) for path in graph.at[node]):
            if path.length_m > 2 * radius + 4:
                across = path.heading(radius + 1, 8) * 1j
                on_line = path.places[_steps_clear(path, radius + 1) :][:12].mean() - node
                normal = np.array([across.real, across.imag])
                normal_matrix += np.outer(normal, normal)
                pull += normal * (on_line / across).real
        shift = complex(*np.linalg.solve(normal_matrix, pull))
        move_node(graph, node, node + shift * min(1, radius / (abs(shift) or 1)), radius)


def move_node(graph: Graph, node: complex, place: complex, radius: float) -> None:
    """Paths run straight to the new place from where they leave its disc."""
    for path in list(dict.fromkeys(graph.at[node])):
        graph.remove(path)
        for _ in range(2):
            path = path.reversed()
            if path.start == node:
                onward = path[_steps_clear(path, radius + 1) :]
                lead_in = straight(place, onward.start)
                lead_in.radii[:] = np.linspace(radius, onward.radii[0], len(lead_in.radii))
                path = lead_in + onward
        graph.add(path)


def _steps_clear(path: Path, metres: float) -> int:
    """The index at which a path is first this far from its start, though never past its middle."""
    return int(np.argmax(np.append(np.abs(path.places[: len(path.places) // 2] - path.start) >= metres, True)))


def _has_way_round(graph: Graph, direct: Path) -> bool:
    reached, waiting = {direct.start: direct.length_m}, [direct.start]
    while waiting and direct.end not in reached:
        node = waiting.pop()
        for path in graph.at[node]:
            onward, so_far = path.other(node), reached[node] + path.length_m
            if path is not direct and so_far < reached.get(onward, _SMALLEST_LOOP_M):
                reached[onward] = so_far
                waiting.append(onward)
    return direct.end in reached
