"""Trapezoidal decomposition of overlapping polygons by a plane sweep.

A face is the region that one particular set of geometries covers. Faces form a tree: face 0 is the empty set, and
every other face differs from its parent by one geometry. No face stores its set, so memory is linear in the number of
vertices and edge crossings.
"""

import heapq

import numpy as np

from parcelwalk.core.jit import jit
from parcelwalk.geometry.arrays import FloatArray, IntArray

_FACE, _HASH, _LOWER_EDGE, _POSITION = range(4)
"""Columns of an active edge's state: the face below it and its hash, the next edge down, and its index in the order."""


@jit
def _evaluate_edge(edges: FloatArray, edge: int, x: float) -> float:
    y: float = edges[edge, 2] + edges[edge, 3] * (x - edges[edge, 0])
    return y


@jit
def sweep_edges(
    edges: FloatArray, edge_hashes: IntArray, event_xs: FloatArray, tolerance: float, max_count: int
) -> tuple[IntArray, FloatArray, IntArray]:
    """Decompose the region between `edges` into trapezoids, each within one face.

    Between consecutive `event_xs`, adjacent edges are swapped in order of their crossings until they are sorted at the
    right end. Every swap removes an inversion, so the sweep terminates whatever the rounding.

    Args:
        edges: Shape (n, 5), as in `Pieces`, sorted by left x.
        edge_hashes: Shape (n,). A random integer per geometry times the edge's weight. Their sum identifies a face.
        event_xs: The sorted distinct x coordinates of the edges' ends.
        tolerance: Edges whose y differs by no more than this are coincident, and keep their order.
        max_count: The sweep stops early once it has more trapezoids or faces than this.

    Returns:
        Each trapezoid's upper edge, lower edge and face, shape (t, 3); its left and right x, shape (t, 2); and each
        face's parent and the edge between them, shape (f, 2).
    """
    state, open_xs = np.zeros((len(edges), 4), np.int64), np.zeros(len(edges))
    order, ys = np.empty(len(edges), np.int64), np.empty(len(edges))
    trapezoids, x_ranges, faces = [(0, 0, 0)][:0], [(0.0, 0.0)][:0], [(0, 0)]
    face_by_hash, crossings = {0: 0}, [(0.0, 0, 0)][:0]
    active_count = next_edge = 0

    def close_trapezoid(edge: int, x: float) -> None:
        lower_edge, left = state[edge, _LOWER_EDGE], open_xs[edge]
        if state[edge, _FACE] and x > left:
            middle = (left + x) / 2
            if _evaluate_edge(edges, edge, middle) - _evaluate_edge(edges, lower_edge, middle) > tolerance:
                trapezoids.append((edge, lower_edge, state[edge, _FACE]))
                x_ranges.append((left, x))
        open_xs[edge] = x

    def update_trapezoid(position: int, count: int, x: float) -> None:
        edge, lower_edge = order[position], order[min(position + 1, count - 1)]
        face_hash = edge_hashes[edge] + (state[order[position - 1], _HASH] if position else 0)
        if face_hash != state[edge, _HASH] or lower_edge != state[edge, _LOWER_EDGE]:
            close_trapezoid(edge, x)
            if face_hash not in face_by_hash:
                face_by_hash[face_hash] = len(faces)
                faces.append((state[order[position - 1], _FACE] if position else 0, edge))
            state[edge, _FACE], state[edge, _HASH] = face_by_hash[face_hash], face_hash
            state[edge, _LOWER_EDGE] = lower_edge
        state[edge, _POSITION] = position

    def schedule_crossing(position: int, x: float, right: float) -> None:
        upper_edge, lower_edge = order[position], order[position + 1]
        overshoot = ys[lower_edge] - ys[upper_edge]
        if overshoot > tolerance:
            gap = max(_evaluate_edge(edges, upper_edge, x) - _evaluate_edge(edges, lower_edge, x), 0.0)
            heapq.heappush(crossings, (min(x + (right - x) * gap / (gap + overshoot), right), upper_edge, lower_edge))

    for event in range(len(event_xs)):
        x, right = event_xs[event], event_xs[min(event + 1, len(event_xs) - 1)]
        previous_count, active_count = active_count, 0
        for edge in order[:previous_count]:
            if edges[edge, 1] > x:
                order[active_count] = edge
                active_count += 1
            else:
                close_trapezoid(edge, x)
        while next_edge < len(edges) and edges[next_edge, 0] == x:
            position, ys[next_edge] = active_count, edges[next_edge, 2]
            while position and ys[order[position - 1]] < ys[next_edge] - tolerance:
                order[position] = order[position - 1]
                position -= 1
            order[position] = next_edge
            active_count, next_edge = active_count + 1, next_edge + 1
        for position in range(active_count):
            update_trapezoid(position, active_count, x)
            ys[order[position]] = _evaluate_edge(edges, order[position], right)
            if position:
                schedule_crossing(position - 1, x, right)
        while crossings and max(len(trapezoids), len(faces)) <= max_count:
            x, upper_edge, lower_edge = heapq.heappop(crossings)
            position = state[upper_edge, _POSITION]
            if state[lower_edge, _POSITION] == position + 1:
                order[position], order[position + 1] = lower_edge, upper_edge
                for neighbor in range(max(position - 1, 0), position + 2):
                    update_trapezoid(neighbor, active_count, x)
                    if neighbor + 1 < active_count:
                        schedule_crossing(neighbor, x, right)
        if max(len(trapezoids), len(faces)) > max_count:
            break
    return np.array(trapezoids).reshape(-1, 3), np.array(x_ranges).reshape(-1, 2), np.array(faces)


@jit
def order_faces(
    parents: IntArray, geometries: IntArray, signs: IntArray, has_area: IntArray, copies: FloatArray
) -> tuple[IntArray, FloatArray, IntArray]:
    """Number the faces depth first, so that each geometry covers a few intervals of consecutive faces.

    Args:
        parents: Shape (f,). Each face's parent.
        geometries: Shape (f,). The geometry by which each face differs from its parent.
        signs: Shape (f,). 1 if the face adds that geometry, and -1 if it removes it.
        has_area: Shape (f,). Nonzero for the faces that have a trapezoid.
        copies: The number of identical features per geometry.

    Returns:
        Each face's new index, or -1 if it has no area or no geometry, shape (f,); the number of features that cover
        each numbered face; and the intervals as (geometry, start, stop), shape (i, 3).
    """
    first_children, next_siblings = np.zeros(len(parents), np.int64), np.zeros(len(parents), np.int64)
    for face in range(len(parents) - 1, 0, -1):
        next_siblings[face], first_children[parents[face]] = first_children[parents[face]], face
    indices, depths = np.full(len(parents), -1), np.empty(len(parents))
    windings, last_intervals = np.zeros(len(copies), np.int64), np.full(len(copies), -1)
    intervals = np.empty((len(parents), 3), np.int64)
    face, direction, depth, face_count, interval_count = first_children[0], 1, 0.0, 0, 0
    while face:
        geometry = geometries[face]
        was_inside, interval = windings[geometry] > 0, last_intervals[geometry]
        windings[geometry] += signs[face] * direction
        if was_inside and windings[geometry] <= 0:
            depth -= copies[geometry]
            intervals[interval, 2] = face_count
        elif not was_inside and windings[geometry] > 0:
            depth += copies[geometry]
            if interval < 0 or intervals[interval, 2] < face_count:
                intervals[interval_count, 0], intervals[interval_count, 1] = geometry, face_count
                last_intervals[geometry] = interval_count
                interval_count += 1
        if direction < 0:
            face, direction = (next_siblings[face], 1) if next_siblings[face] else (parents[face], -1)
            continue
        if has_area[face] and depth:
            indices[face], depths[face_count] = face_count, depth
            face_count += 1
        face, direction = (first_children[face], 1) if first_children[face] else (face, -1)
    return indices, depths[:face_count], intervals[:interval_count]
