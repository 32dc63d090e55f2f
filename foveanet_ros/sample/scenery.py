"""What stands still. Each thing is a list of panels around its own foot."""

import cv2
import numpy as np
from numpy.random import Generator

from foveanet_ros.sample.paint import Color, Texture, lit
from foveanet_ros.sample.raster import Label, Panel, lengthwise, upright

LOT = 12.0  # Metres of street in front of one house.
_WALLS = (158, 104, 84), (196, 178, 146), (134, 92, 78), (208, 202, 188), (172, 150, 122), (150, 146, 142)
_SHOPS = (44, 66, 60), (96, 44, 44), (42, 54, 84), (58, 54, 52)
_STOREY = 3.2
_WHITE, _STEEL = (226, 224, 216), (70, 74, 78)


def shadow(width: float, length: float, darkness: float, z: float = 0) -> Panel:
    texture = Texture(1, 1, 32)
    texture.pixels[4:-4, 4:-4, 3] = 255 * darkness
    cv2.GaussianBlur(texture.pixels, (7, 7), 0, texture.pixels)
    return Panel(texture, None, (-width / 2, 0.01, z - length / 2), (width, 0, 0), (0, 0, length))


def crate(rng: Generator) -> list[Panel]:
    """A wooden crate that has fallen off a lorry."""
    side, height, wood = 0.6, 0.5, (176, 126, 70)

    def face(tall: float, light: float) -> Texture:
        planks = Texture(side, tall, 120, lit(wood, 0.45))
        for y in np.arange(0, tall, 0.125):
            planks.box(0, y + 0.01, side, 0.1, lit(wood, rng.uniform(0.9, 1.1)))
        for x in (0, side - 0.07):
            planks.box(x, 0, 0.07, tall, lit(wood, 0.8))
        planks.weather(rng, 0.06, 0.02, 0.1)
        planks.shade(light)
        return planks

    return [
        shadow(1.1, 1.1, 0.6, side / 2),
        Panel(face(side, 1.25), Label.OBSTACLE, (-side / 2, height, 0), (side, 0, 0), (0, 0, side)),
        lengthwise(face(height, 0.7), Label.OBSTACLE, side / 2),
        upright(face(height, 1.0), Label.OBSTACLE),
    ]


def house(rng: Generator, side: int) -> list[Panel]:
    """`side` is -1 on the left of the street and 1 on the right, where the fronts are in shade."""
    wall, storeys = _WALLS[rng.integers(len(_WALLS))], int(rng.integers(2, 5))
    front, gable = _wall(rng, wall, storeys, shop=rng.random() < 0.6), _wall(rng, wall, storeys, shop=False)
    front.shade(0.92 - 0.12 * side)
    gable.shade(0.72 if side < 0 else 1.0)
    return [lengthwise(front, Label.BUILDING), upright(gable, Label.BUILDING, side * LOT / 2)]


def _wall(rng: Generator, color: Color, storeys: int, shop: bool) -> Texture:
    height = storeys * _STOREY + 1
    wall = Texture(LOT, height, 40, color)
    bricks = rng.normal(1, 0.07, (len(wall.pixels) // 4, 40)).astype(np.float32)
    wall.shade(cv2.resize(bricks, wall.pixels.shape[1::-1], interpolation=cv2.INTER_NEAREST))
    wall.pixels[::4, :, :3] -= 14
    wall.box(0, 0, LOT, 0.5, lit(color, 0.6))
    for y in (_STOREY + 0.2, height - 0.3):
        wall.box(0, y - 0.15, LOT, 0.15, lit(color, 0.5))
        wall.box(0, y, LOT, 0.3, lit(_WHITE, 0.85))
    for storey in range(int(shop), storeys):
        for x in np.arange(0.7, LOT - 1, 2.35):
            _window(rng, wall, x, storey * _STOREY + 1.1, 1.2, 1.75)
    if shop:
        paint = _SHOPS[rng.integers(len(_SHOPS))]
        wall.box(0.3, 0, LOT - 0.6, 3.2, paint)
        for x, y, width in (0.8, 0.7, 4.0), (5.4, 0.1, 1.2), (7.2, 0.7, 4.0):
            _window(rng, wall, x, y, width, 2.5 - y)
    wall.box(0.05, 0, 0.1, height, lit(_STEEL, 0.7))
    wall.weather(rng, 0.05, 0.1, 0.6, 3)
    wall.fade(1.08, 1, 0.82)
    return wall


def _window(rng: Generator, wall: Texture, x: float, y: float, width: float, height: float) -> None:
    glass = lit((56, 66, 78), rng.uniform(0.5, 1.5))
    wall.box(x - 0.15, y - 0.22, width + 0.3, 0.1, (60, 52, 48))
    wall.box(x - 0.08, y - 0.12, width + 0.16, height + 0.22, _WHITE)
    wall.box(x, y, width, height, glass)
    wall.polygon([(x, y + height * rng.random()), (x + width, y + height), (x, y + height)], lit(glass, 1.5))
    wall.box(x, y + height - 0.1, width, 0.1, (22, 22, 26))
    wall.box(x + width / 2 - 0.02, y, 0.03, height, _WHITE)
    wall.box(x, y + height * 0.6, width, 0.03, _WHITE)


def _foliage(rng: Generator, texture: Texture, clumps: np.ndarray, radius: float) -> None:
    """Balls of leaves, each lit from the upper right."""
    green = rng.uniform((66, 92, 42), (92, 112, 56))
    for x, y in clumps:
        light = rng.uniform(0.55, 0.9) + 0.35 * y / texture.height
        texture.disc(x, y, radius * 0.6, lit(green.tolist(), 0.45))
        for dx, dy, glint in rng.normal(0, 0.45, (130, 3)).clip(-1, 1).tolist():
            color = lit(green.tolist(), max(0.2, light + 0.2 * dx + 0.4 * dy + 0.4 * glint))
            texture.disc(x + dx * radius, y + dy * radius, 0.05, color)
    texture.weather(rng, 0.14, 0.04, 0.2)


def tree(rng: Generator) -> list[Panel]:
    texture = Texture(7, 9.5, 50)
    texture.polygon([(3.27, 0), (3.73, 0), (3.62, 4.5), (3.4, 4.5)], (66, 56, 46))
    angle, reach = rng.uniform(0, 2 * np.pi, 70), np.sqrt(rng.random(70))
    clumps = np.column_stack([3.5 + 2.6 * reach * np.cos(angle), 5.9 + 2.7 * reach * np.sin(angle)])
    for clump in clumps[:10]:
        texture.stroke([(3.5, rng.uniform(2.2, 3.6)), clump], 0.09, (54, 46, 40))
    _foliage(rng, texture, clumps, 0.8)
    return [shadow(7, 6, 0.3), upright(texture, Label.VEGETATION)]


def garden(rng: Generator, side: int) -> list[Panel]:
    """Railings in front of a hedge."""
    hedge, fence = Texture(LOT, 3, 40), Texture(LOT, 1.3, 60)
    hedge.box(0, 0, LOT, 1.8, (30, 42, 26))
    _foliage(rng, hedge, rng.uniform((0, 0.6), (LOT, 2.3), (45, 2)), 0.6)
    fence.box(0, 0, LOT, 1.15, (58, 64, 58))
    fence.weather(rng, 0.25, 0.1, 0.4)
    for x in np.arange(0, LOT, 0.25).tolist():
        fence.box(x, 0, 0.05, 1.15, lit(_WHITE, 0.7))
    for y in (0.15, 0.9, 1.12):
        fence.box(0, y, LOT, 0.04, lit(_WHITE, 0.75))
    for x in range(0, int(LOT), 2):
        fence.box(x, 0, 0.18, 1.3, lit(_WHITE, 0.8))
    fence.weather(rng, 0.08, 0.05, 0.5)
    return [lengthwise(hedge, Label.VEGETATION, side * 0.7), lengthwise(fence, Label.FENCE)]


def _post(height: float, width: float) -> Panel:
    post = Texture(width, height, 100, _STEEL)
    post.shade(np.linspace(0.5, 1.5, post.pixels.shape[1]))
    return upright(post, Label.POLE)


def lamp(side: int) -> list[Panel]:
    arm = Texture(3.6, 0.8, 60)
    arm.stroke([(1.8, 0), (1.8 - side * 0.25, 0.4), (1.8 - side * 1.2, 0.65)], 0.09, _STEEL)
    arm.stroke([(1.8 - side * 1.1, 0.62), (1.8 - side * 1.65, 0.66)], 0.18, lit(_STEEL, 1.5))
    return [_post(6.5, 0.16), upright(arm, Label.POLE, y=6.5)]


def sign(rng: Generator) -> list[Panel]:
    plate, red, kind = Texture(0.9, 1.1, 120), (190, 40, 40), rng.integers(3)
    if kind == 0:  # A speed limit.
        plate.disc(0.45, 0.42, 0.42, red)
        plate.disc(0.45, 0.42, 0.32, _WHITE)
        cv2.putText(plate.pixels, "30", (29, 94), cv2.FONT_HERSHEY_SIMPLEX, 1.25, (24, 24, 24, 255), 4)
    elif kind == 1:  # Ahead only.
        plate.disc(0.45, 0.42, 0.42, _WHITE)
        plate.disc(0.45, 0.42, 0.39, (30, 84, 170))
        plate.box(0.4, 0.14, 0.1, 0.4, _WHITE)
        plate.polygon([(0.27, 0.48), (0.63, 0.48), (0.45, 0.74)], _WHITE)
    else:  # A traffic light.
        plate.box(0.22, 0, 0.46, 1.1, lit(_WHITE, 0.8))
        plate.box(0.25, 0.03, 0.4, 1.04, (22, 24, 26))
        for y, color in (0.87, (70, 28, 26)), (0.55, (72, 58, 26)), (0.23, (70, 240, 180)):
            plate.disc(0.45, y, 0.11, color)
    return [_post(2.4, 0.1), upright(plate, Label.SIGN, y=2.3, z=-0.05)]
