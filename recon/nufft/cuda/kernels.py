"""The CUDA kernels. Each loops over its items by grid stride, so any launch size is right.

Three habits keep the machine code short; `benchmarks/gpu_kernels.py` counts it.

- Constants are float32, since one float64 would promote the arithmetic around it.
- Indices are unsigned, or Numba would test each for counting from the end.
- Complex arrays arrive viewed as uint64, since Numba moves a complex64 in two halves.
"""

import numpy as np
from numba import complex64, cuda, float32, int32, uint32, uint64

from recon.nufft.grid import FIRST_CELL_DISTANCE, KERNEL, WIDTH
from recon.plumbing.arrays import Array

MAX_COILS = 8
RUN = 20
"""The cells along z that one thread of `gather_cells` fills."""

Triple = tuple[int, int, int]


@cuda.jit(device=True)
def _unpacked(bits: int) -> complex:
    real, imaginary = np.uint32(bits & uint64(0xFFFFFFFF)), np.uint32(bits >> uint64(32))
    return complex(real.view(np.float32), imaginary.view(np.float32))


@cuda.jit(device=True)
def _packed(value: complex) -> int:
    real, imaginary = np.float32(value.real), np.float32(value.imag)
    return uint64(real.view(np.uint32)) | uint64(imaginary.view(np.uint32)) << uint64(32)


@cuda.jit(device=True)
def _scaled(value: complex, factor: float) -> complex:
    return complex(value.real * factor, value.imag * factor)


@cuda.jit(device=True)
def _weight(ahead: float) -> float:
    """The kernel at a cell that lies so far ahead of a sample's position."""
    distance = ahead + float32(FIRST_CELL_DISTANCE)
    u = float32(1) - distance * distance * float32(4 / WIDTH**2)
    weight = float32(0)
    for coefficient in KERNEL:
        weight = (weight + float32(coefficient)) * u
    return weight


@cuda.jit(device=True)
def _wrapped(cell: int, period: int) -> int:
    """Bring a cell that is less than a period off the grid onto it."""
    cell = int32(cell)
    return int32(cell + period if cell < 0 else cell - period if cell >= period else cell)


@cuda.jit(device=True)
def _add_sample(
    totals: Array, values: Array, place: int, ahead_z: float, ahead_y: float, ahead_x: float
) -> None:
    """Add one sample of each coil to `WIDTH` cells along z."""
    in_plane = _weight(ahead_y) * _weight(ahead_x)
    weights = cuda.local.array(WIDTH, float32)
    for step in range(WIDTH):
        weights[step] = in_plane * _weight(ahead_z + float32(step))
    for coil in range(MAX_COILS):  # fixed counts keep `totals` in registers
        value = _unpacked(values[coil, place] if coil < len(values) else uint64(0))
        for step in range(WIDTH):
            totals[step, coil] += _scaled(value, weights[step])


@cuda.jit(cache=True)
def gather_cells(
    starts: Array, positions: Array, values: Array, corner: Triple, cells: Array
) -> None:
    """Sum the samples that reach each cell of a periodic box.

    A thread walks along z, and keeps the sums of the next `WIDTH` cells. So it loads a sample once
    for five cells.

    Args:
        starts: (cell + 1,) where the samples whose first cell this is start.
        positions: (3, place) along (z, y, x), in cells of the whole grid.
        values: (coil, place) weighted samples.
        corner: the box's first cell in the whole grid.
        cells: (part, coil, z, y, x) output. Each part sums its share of the samples.
    """
    parts, coils, depth, height, width = cells.shape
    runs = (depth + RUN - 1) // RUN
    totals = cuda.local.array((WIDTH, MAX_COILS), complex64)
    for index in range(cuda.grid(1), parts * runs * height * width, cuda.gridsize(1)):
        line, x = divmod(uint32(index), uint32(width))
        piece, y = divmod(line, uint32(height))
        run, part = divmod(piece, uint32(parts))
        first_z = int32(run) * RUN
        for step in range(WIDTH):
            for coil in range(MAX_COILS):
                totals[step, coil] = 0
        for z in range(first_z - (WIDTH - 1), min(first_z + RUN, depth)):
            plane = _wrapped(z, depth)
            at_z = float32(int32(corner[0] + plane))
            # Near x = 0, samples from the far end of each row wrap around to this cell.
            for row_number in range(2 * WIDTH if x < WIDTH - 1 else WIDTH):
                is_far = row_number >= WIDTH
                behind = row_number - WIDTH if is_far else row_number
                row, own_x = _wrapped(int32(y) - behind, height), int32(int32(x) + width * is_far)
                at_y = float32(int32(corner[1] + row + behind))
                at_x = float32(int32(corner[2] + own_x))
                start = (plane * height + row) * width
                place = uint32(starts[uint32(start + max(own_x - (WIDTH - 1), 0))] + int32(part))
                stop = uint32(starts[uint32(start + min(own_x + 1, width))])
                while place < stop:
                    ahead_z, ahead_y = at_z - positions[0, place], at_y - positions[1, place]
                    _add_sample(totals, values, place, ahead_z, ahead_y, at_x - positions[2, place])
                    place = uint32(place + uint32(parts))
            for coil in range(MAX_COILS):
                if z >= first_z and coil < coils:
                    cells[part, coil, uint32(z), y, x] = _packed(totals[0, coil])
                for step in range(WIDTH - 1):
                    totals[step, coil] = totals[step + 1, coil]
                totals[WIDTH - 1, coil] = 0


@cuda.jit(cache=True)
def interpolate_samples(order: Array, positions: Array, grid: Array, samples: Array) -> None:
    """Fill (coil, sample) samples from a (coil, z, y, x) grid. `order` maps places to samples."""
    cells, weights = cuda.local.array((3, WIDTH), uint32), cuda.local.array((3, WIDTH), float32)
    for index in range(cuda.grid(1), len(order), cuda.gridsize(1)):
        place = uint32(index)
        for axis in range(3):
            first = int32(positions[axis, place])
            for step in range(WIDTH):
                cells[axis, step] = _wrapped(first + step, grid.shape[1 + axis])
                weights[axis, step] = _weight(float32(int32(first + step)) - positions[axis, place])
        for coil in range(len(grid)):
            total = complex64(0)
            for dz in range(WIDTH):
                for dy in range(WIDTH):
                    row, line = grid[coil, cells[0, dz], cells[1, dy]], complex64(0)
                    for dx in range(WIDTH):
                        line += _scaled(_unpacked(row[cells[2, dx]]), weights[2, dx])
                    total += _scaled(line, weights[0, dz] * weights[1, dy])
            samples[coil, order[place]] = _packed(total)


@cuda.jit(device=True)
def _voxel(index: int, shape: Triple) -> Triple:
    line, x = divmod(uint32(index), uint32(shape[2]))
    z, y = divmod(line, uint32(shape[1]))
    return z, y, x


@cuda.jit(device=True)
def _around(position: float, size: int) -> tuple[int, int, float]:
    """The map voxels below and above `position`, and the share of the second."""
    below = uint32(position)
    return below, min(uint32(below + 1), uint32(size - 1)), position - float32(below)


@cuda.jit(device=True)
def _blend(low: complex, high: complex, share: float) -> complex:
    return low + _scaled(high - low, share)


@cuda.jit(device=True)
def _along_x(row: Array, x: tuple) -> complex:
    return _blend(_unpacked(row[x[0]]), _unpacked(row[x[1]]), x[2])


@cuda.jit(device=True)
def _map_at(one: Array, z: tuple, y: tuple, x: tuple) -> complex:
    """Interpolate a (z, y, x) map, given what `_around` says of each axis."""
    low = _blend(_along_x(one[z[0], y[0]], x), _along_x(one[z[0], y[1]], x), y[2])
    high = _blend(_along_x(one[z[1], y[0]], x), _along_x(one[z[1], y[1]], x), y[2])
    return _blend(low, high, z[2])


@cuda.jit(device=True)
def _look_up(
    voxel: Triple, maps: Array, frequencies: Array, scales: Array, positions: Array
) -> tuple[Triple, complex, tuple]:
    """A voxel's cell in the transformed grid, its deapodisation, and its place in the maps."""
    z, y, x = voxel
    cell = frequencies[0, z], frequencies[1, y], frequencies[2, x]
    scale = _unpacked(scales[0, z]) * _unpacked(scales[1, y]) * _unpacked(scales[2, x])
    _, depth, height, width = maps.shape
    at_z, at_y, at_x = positions[0, z], positions[1, y], positions[2, x]
    return cell, scale, (_around(at_z, depth), _around(at_y, height), _around(at_x, width))


@cuda.jit(cache=True)
def combine_coils(
    grid: Array, maps: Array, frequencies: Array, scales: Array, positions: Array, image: Array
) -> None:
    """Crop and deapodise the transformed `grid`, and add its sum with conj(maps) to `image`.

    The three tables are (axis, voxel): see `GridAxis`.
    """
    for index in range(cuda.grid(1), image.size, cuda.gridsize(1)):
        voxel = _voxel(index, image.shape)
        cell, scale, (z, y, x) = _look_up(voxel, maps, frequencies, scales, positions)
        total = complex64(0)
        for coil in range(len(maps)):
            total += _unpacked(grid[coil][cell]) * _map_at(maps[coil], z, y, x).conjugate()
        image[voxel] = _packed(_unpacked(image[voxel]) + total * scale)


@cuda.jit(cache=True)
def expand_coils(
    grid: Array, maps: Array, frequencies: Array, scales: Array, positions: Array, image: Array
) -> None:
    """The adjoint of `combine_coils`, into a zeroed `grid`."""
    for index in range(cuda.grid(1), image.size, cuda.gridsize(1)):
        voxel = _voxel(index, image.shape)
        cell, scale, (z, y, x) = _look_up(voxel, maps, frequencies, scales, positions)
        value = _unpacked(image[voxel]) * scale.conjugate()
        for coil in range(len(maps)):
            grid[coil][cell] = _packed(value * _map_at(maps[coil], z, y, x))
