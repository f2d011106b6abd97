"""The feature sets of Tetris, each for sixteen placements at once."""

import numpy as np

from fastndp_kernels.engine.menu import Menu
from fastndp_kernels.lowlevel.arrays import Floats, Singles
from fastndp_kernels.lowlevel.bits import (
    LANES,
    Shorts,
    Words,
    any_set,
    byte_counts,
    fold,
    larger,
    read,
    singles,
    words,
    write,
)
from fastndp_kernels.lowlevel.compiler import inline, kernel
from fastndp_kernels.lowlevel.intrinsics import keep_rolled
from fastndp_kernels.lowlevel.simd import load, splat, store, widened
from fastndp_kernels.lowlevel.structs import Struct
from fastndp_kernels.models.tetris.dynamics import (
    Tetris,
    drop,
    empty_row,
    group_count,
    land,
    lane_of,
    locate,
    row_at,
    unpack,
)

BERTSEKAS, DELLACHERIE, EXTENDED, TALL = range(4)


class FeatureSet(Struct):
    game: Tetris
    kind: int
    units: Floats  # a feature is its whole number in `found` times this
    found: Shorts  # scratch: a vector a feature
    rounding: float  # bounds the error of a single-precision sum, for each unit of weight
    factors: Singles  # scratch: weights times units
    values: Singles  # scratch: one for each placement


@inline
def _holes(game: Tetris, used: int) -> tuple[Words, Words, Words, Words]:
    """Holes, their vertical runs, the rows that have one, and the full cells above them."""
    holes = runs = covered = roof = undercut = depth = words(0)
    holed_rows = words(used)
    for row in range(used):
        keep_rolled()
        empty = row_at(game, used - 1 - row)
        holes += byte_counts(empty & covered)
        holed_rows += (empty & covered) == 0
        runs += byte_counts(empty & roof)
        roof = ~empty
        covered |= roof

        rising = row_at(game, row)
        depth += byte_counts(undercut & ~rising)
        undercut |= rising
    return fold(holes), fold(runs), holed_rows, fold(depth)


@inline
def _gaps(game: Tetris, used: int) -> tuple[Words, Words]:
    """Horizontal runs of empty cells, and the sum of each well cell's depth in its well."""
    runs = well = deep_total = words(0)
    # Each column's depth is a binary counter, with a vector for each digit.
    ones = twos = fours = eights = sixteens = words(0)
    ones_total = twos_total = fours_total = words(0)
    for row in range(used - 1, -1, -1):
        keep_rolled()
        empty = row_at(game, row)
        left_ends = empty & ~(empty << 1)
        runs += byte_counts(left_ends)
        well = (well & empty) | (left_ends & ~(empty >> 1))
        carry = ones & twos & fours & well
        fours = (fours ^ (ones & twos)) & well
        twos = (twos ^ ones) & well
        ones = ~ones & well
        ones_total += byte_counts(ones)
        twos_total += byte_counts(twos)
        fours_total += byte_counts(fours)
        if any_set(carry | eights | sixteens):
            sixteens = (sixteens ^ (eights & carry)) & well
            eights = (eights ^ carry) & well
            deep_total += fold(byte_counts(eights) + (byte_counts(sixteens) << 1))
    wells = fold(ones_total + (twos_total << 1)) + (fold(fours_total) << 2) + (deep_total << 3)
    return fold(runs) + (game.height - used), wells


@inline
def _surface(game: Tetris, used: int, kind: int, found: Shorts) -> None:
    """Matches each row's column tops against those beside them, 0, 1 and 2 rows higher."""
    bare = words(empty_row(game))
    higher = highest = level = up_one = up_two = down_one = down_two = flat_s = flat_z = words(0)
    for row in range(used - 1, -2, -1):
        keep_rolled()
        tops = bare & ~row_at(game, row) if row >= 0 else bare
        bare ^= tops
        left, right = tops >> 1, tops << 1
        level |= tops & right
        up_one |= higher & right
        up_two |= highest & right
        down_one |= higher & left
        down_two |= highest & left
        flat_s |= tops & left & (higher >> 2)
        flat_z |= tops & right & (higher << 2)
        higher, highest = tops, higher
    missing = (level == 0) + (up_one == 0) + (up_two == 0) + (down_one == 0) + (down_two == 0)
    write(found, 8, 5 + missing)
    if kind != DELLACHERIE:
        write(found, 9, 1 + (level == 0))
        write(found, 10, 2 + ((flat_s | down_one) == 0) + ((flat_z | up_one) == 0))
    if kind == TALL:
        write(found, 11, fold(byte_counts(level)))
        write(found, 12, fold(byte_counts(up_one) + byte_counts(down_one)))


@inline
def _wells_and_holed_columns(game: Tetris, used: int, found: Shorts) -> None:
    wells = deep_wells = one = two = three = covered = holed = words(0)  # a well's depth so far
    for row in range(used - 1, -1, -1):
        keep_rolled()
        empty = row_at(game, row)
        well = empty & (one | ~((empty << 1) | (empty >> 1)))
        wells += byte_counts(well & ~one)
        deep_wells += byte_counts(well & two & ~three)
        one, two, three = well, well & one, well & two
        holed, covered = holed | (empty & covered), covered | ~empty
    write(found, 13, fold(wells))
    write(found, 14, fold(deep_wells))
    write(found, 15, fold(byte_counts(holed)))


@inline
def _dellacherie(game: Tetris, used: int, found: Shorts) -> None:
    """Those of the nine that count cells. A run of empty cells makes two transitions."""
    holes, hole_runs, holed_rows, depth = _holes(game, used)
    gaps, wells = _gaps(game, used)
    write(found, 2, gaps << 1)
    write(found, 3, (hole_runs << 1) + game.width)
    write(found, 4, holes)
    write(found, 5, wells)
    write(found, 6, depth)
    write(found, 7, holed_rows)


@inline
def _bertsekas(game: Tetris, used: int, found: Shorts) -> None:
    write(found, 2 * game.width, _holes(game, used)[0])
    bare = words(-1)
    for row in range(used - 1, -1, -1):
        keep_rolled()
        bare &= row_at(game, row)
        write(game.rows, row + 1, bare)
    before = highest = words(0)
    for column in range(game.width):
        height, bit = words(0), words(1 << column)
        for row in range(used):
            keep_rolled()
            height -= (row_at(game, row) & bit) == 0
        write(found, column, height)
        if column:
            write(found, game.width + column - 1, larger(height - before, before - height))
        before, highest = height, larger(highest, height)
    write(found, 2 * game.width - 1, highest)


@kernel
def _measure(features: FeatureSet, piece: int, group: int) -> None:
    """Fill `found` for a group of placements on the unpacked board."""
    game, found = features.game, features.found
    bottom, top = land(game, piece, group)
    used, eroded = drop(game, piece, group, bottom, top)
    if features.kind == BERTSEKAS:
        _bertsekas(game, used, found)
        return
    write(found, 0, bottom + top - 1)  # twice the landing height
    write(found, 1, eroded)
    _dellacherie(game, used, found)
    if features.kind == DELLACHERIE:  # two copies of the loop, so that the nine pay for no more
        _surface(game, used, DELLACHERIE, found)
    else:
        _surface(game, used, features.kind, found)
    if features.kind == TALL:
        _wells_and_holed_columns(game, used, found)


@kernel
def encode(features: FeatureSet, post: Floats, out: Floats) -> None:
    """A placement that loses has features of 0."""
    game = features.game
    piece = unpack(game, post)
    group, lane = locate(post)
    lost = lane_of(game, land(game, piece, group)[1], lane) > game.height
    _measure(features, piece, group)
    for index in range(len(features.units)):
        out[index] = 0.0 if lost else features.units[index] * features.found[index * LANES + lane]


@kernel
def score(features: FeatureSet, menu: Menu, weights: Floats) -> float:
    piece, size = unpack(features.game, menu.posts[0]), 0.0
    for index in range(len(features.units)):
        features.factors[index] = weights[index] * features.units[index]
        size += abs(weights[index])
    for group in range(group_count(features.game, piece)):
        _measure(features, piece, group)
        values = splat(np.float32(0), LANES)
        for index in range(len(features.units)):
            values += singles(read(features.found, index)) * features.factors[index]
        store(features.values, group * LANES, values)
    if menu.count == features.game.counts[np.uint64(piece)]:
        for group in range(group_count(features.game, piece)):
            at = group * LANES
            store(
                menu.scores,
                at,
                load(menu.scores, at, LANES) + widened(load(features.values, at, LANES)),
            )
        return size * features.rounding
    for index in range(menu.count):
        menu.scores[index] += features.values[np.uint32(np.int32(menu.actions[index]))]
    return size * features.rounding
