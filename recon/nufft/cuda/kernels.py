"""The CUDA kernels. Each loops over its items by grid stride, so any launch size is right.

Constants are float32 throughout: one float64 would promote the arithmetic around it.
"""

from numba import complex64, cuda, float32

from recon.nufft.grid import FIRST_CELL_DISTANCE, KERNEL, WIDTH
from recon.plumbing.arrays import Array

MAX_COILS = 8
Triple = tuple[int, int, int]


@cuda.jit(device=True)
def _weight(step: int, fraction: float) -> float:
    """The kernel at the `step`-th cell that a sample reaches."""
    distance = float32(step) + float32(FIRST_CELL_DISTANCE) - fraction
    u = float32(1) - distance * distance * float32(4 / WIDTH**2)
    weight = float32(0)
    for coefficient in KERNEL:
        weight = (weight + float32(coefficient)) * u
    return weight


@cuda.jit(device=True)
def _scaled(value: complex, factor: float) -> complex:
    return complex(value.real * factor, value.imag * factor)


@cuda.jit(device=True)
def _unravel(index: int, shape: Triple) -> Triple:
    row = index // shape[2]
    return row // shape[1], row % shape[1], index % shape[2]


@cuda.jit(device=True)
def _behind(cell: int, step: int, period: int) -> int:
    return cell - step if cell >= step else cell - step + period


@cuda.jit(device=True)
def _ahead(cell: int, step: int, period: int) -> int:
    return _behind(cell, period - step, period)


@cuda.jit(cache=True)
def gather_cells(
    starts: Array,
    first_cells: Array,
    fractions: Array,
    values: Array,
    periods: Triple,
    corner: Triple,
    hole: tuple[Triple, Triple],
    cells: Array,
) -> None:
    """Sum the samples that reach each cell of a box of the grid.

    Args:
        starts: (cell + 1,) where the samples whose first cell this is start.
        first_cells, fractions: (place, 3) the whole and fractional parts of each position.
        values: (place, coil) weighted samples.
        periods: the whole grid's shape.
        corner: the box's first cell.
        hole: the first and the stop cell of a box to leave unwritten.
        cells: (part, coil, z, y, x) output. Each part sums its share of the samples.
    """
    parts, coils = cells.shape[:2]
    shape = cells.shape[2:]
    total = cuda.local.array(MAX_COILS, complex64)
    for index in range(cuda.grid(1), cells.size // coils, cuda.gridsize(1)):
        part, (box_z, box_y, box_x) = index % parts, _unravel(index // parts, shape)
        z, y, x = corner[0] + box_z, corner[1] + box_y, corner[2] + box_x
        low, high = hole
        if low[0] <= z < high[0] and low[1] <= y < high[1] and low[2] <= x < high[2]:
            continue
        for coil in range(MAX_COILS):
            total[coil] = 0
        for dz in range(WIDTH):
            for dy in range(WIDTH):
                row = (
                    _behind(z, dz, periods[0]) * periods[1] + _behind(y, dy, periods[1])
                ) * periods[2]
                # Near x = 0, samples from the far end of the row wrap around to this cell.
                for turn in range(2 if x < WIDTH - 1 else 1):
                    at = x + turn * periods[2]
                    first = starts[row + max(at - WIDTH + 1, 0)]
                    for place in range(first + part, starts[row + min(at + 1, periods[2])], parts):
                        weight = _weight(dz, fractions[place, 0]) * _weight(dy, fractions[place, 1])
                        weight *= _weight(at - first_cells[place, 2], fractions[place, 2])
                        for coil in range(MAX_COILS):  # a fixed count keeps `total` in registers
                            if coil < coils:
                                total[coil] += _scaled(values[place, coil], weight)
        for coil in range(MAX_COILS):
            if coil < coils:
                cells[part, coil, box_z, box_y, box_x] = total[coil]


@cuda.jit(cache=True)
def interpolate_samples(
    order: Array, first_cells: Array, fractions: Array, grid: Array, samples: Array
) -> None:
    """Fill (coil, sample) samples from a (coil, z, y, x) grid. `order` maps places to samples."""
    for index in range(cuda.grid(1), samples.size, cuda.gridsize(1)):
        coil, place = index // len(order), index % len(order)
        total = complex64(0)
        for dz in range(WIDTH):
            z = _ahead(first_cells[place, 0], dz, grid.shape[1])
            for dy in range(WIDTH):
                y = _ahead(first_cells[place, 1], dy, grid.shape[2])
                weight = _weight(dz, fractions[place, 0]) * _weight(dy, fractions[place, 1])
                for dx in range(WIDTH):
                    value = grid[coil, z, y, _ahead(first_cells[place, 2], dx, grid.shape[3])]
                    total += _scaled(value, weight * _weight(dx, fractions[place, 2]))
        samples[coil, order[place]] = total


@cuda.jit(device=True)
def _between(position: float, size: int, upper: int) -> tuple[int, float]:
    """The lower or upper map voxel around `position`, and its weight."""
    below = int(position)
    fraction = position - float32(below)
    return min(below + upper, size - 1), fraction if upper else float32(1) - fraction


@cuda.jit(device=True)
def _map_at(maps: Array, coil: int, at_z: float, at_y: float, at_x: float) -> complex:
    total = complex64(0)
    for corner in range(8):
        z, weight_z = _between(at_z, maps.shape[1], corner >> 2)
        y, weight_y = _between(at_y, maps.shape[2], corner >> 1 & 1)
        x, weight_x = _between(at_x, maps.shape[3], corner & 1)
        total += _scaled(maps[coil, z, y, x], weight_z * weight_y * weight_x)
    return total


@cuda.jit(cache=True)
def combine_coils(
    grid: Array, maps: Array, frequencies: Array, scales: Array, positions: Array, image: Array
) -> None:
    """Crop and deapodise the transformed `grid`, and add its sum with conj(maps) to `image`.

    The three tables are (axis, voxel): see `GridAxis`.
    """
    for index in range(cuda.grid(1), image.size, cuda.gridsize(1)):
        z, y, x = _unravel(index, image.shape)
        total = complex64(0)
        for coil in range(len(maps)):
            weight = _map_at(maps, coil, positions[0, z], positions[1, y], positions[2, x])
            value = grid[coil, frequencies[0, z], frequencies[1, y], frequencies[2, x]]
            total += value * weight.conjugate()
        image[z, y, x] += total * scales[0, z] * scales[1, y] * scales[2, x]


@cuda.jit(cache=True)
def expand_coils(
    grid: Array, maps: Array, frequencies: Array, scales: Array, positions: Array, image: Array
) -> None:
    """The adjoint of `combine_coils`, into a zeroed `grid`."""
    for index in range(cuda.grid(1), image.size, cuda.gridsize(1)):
        z, y, x = _unravel(index, image.shape)
        value = image[z, y, x] * (scales[0, z] * scales[1, y] * scales[2, x]).conjugate()
        for coil in range(len(maps)):
            weight = _map_at(maps, coil, positions[0, z], positions[1, y], positions[2, x])
            grid[coil, frequencies[0, z], frequencies[1, y], frequencies[2, x]] = value * weight
