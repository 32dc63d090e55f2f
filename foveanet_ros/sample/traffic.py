"""Road users. Each is a list of panels around its own foot."""

import numpy as np
from numpy.random import Generator

from foveanet_ros.sample.paint import Color, Texture, lit
from foveanet_ros.sample.raster import Label, Panel, lengthwise, upright
from foveanet_ros.sample.scenery import shadow

POSES = 12  # In one stride or one turn of the pedals.
PAINTS = (44, 70, 124), (150, 34, 34), (186, 190, 196), (222, 222, 220), (60, 64, 72)
_COATS = (150, 48, 44), (46, 58, 92), (48, 48, 52), (176, 150, 104), (70, 104, 136), (190, 188, 184)
_TROUSERS = (44, 54, 80), (34, 34, 38), (72, 66, 60)
_SKINS = (206, 160, 134), (168, 120, 92), (112, 78, 58)
_RUBBER, _GLASS, _CHROME, _TAIL_LIGHT = (20, 20, 22), (46, 56, 64), (176, 180, 184), (176, 26, 24)
_WIDTH, _LENGTH, _BELT, _ROOF, _TUCK = 1.8, 4.2, 0.95, 1.52, 0.22  # The cabin narrows by _TUCK on each side.


def _pick(rng: Generator, colors: tuple[Color, ...]) -> Color:
    return colors[rng.integers(len(colors))]


def car(rng: Generator, paint: Color, oncoming: bool) -> list[Panel]:
    """A hatchback. Only the end that faces the camera is built."""
    half, rise = _WIDTH / 2, _ROOF - _BELT
    cabin = (1.0, 1.8, 3.7, 4.15) if oncoming else (0.0, 0.45, 2.4, 3.2)  # Along the car: belt, roof, roof, belt.
    nose = 0.8 if oncoming else _BELT
    flank, windows, bonnet = _flank(rng, paint, nose), _windows(paint, cabin), Texture(_WIDTH, 1, 40, lit(paint, 1.15))
    bonnet.fade(1.25, 0.95)
    panels = [shadow(2.6, 5.8, 0.8, _LENGTH / 2)]
    for side in (-1, 1):
        panels += [
            lengthwise(flank, Label.VEHICLE, side * half),
            Panel(windows, Label.VEHICLE, (side * half, _BELT, 0), (0, 0, _LENGTH), (-side * _TUCK, rise, 0)),
        ]
    if oncoming:
        panels.append(Panel(bonnet, Label.VEHICLE, (-half, nose - 0.02, 0), (_WIDTH, 0, 0), (0, 0.19, 1.05)))
    screen = Panel(
        _screen(rng, paint),
        Label.VEHICLE,
        (-half, _BELT - 0.02, cabin[0]),
        (_WIDTH, 0, 0),
        (0, rise + 0.04, cabin[1] - cabin[0]),
    )
    mirrors = Texture(_WIDTH + 0.36, 0.12, 100)
    for x in (0.06, _WIDTH + 0.16):
        mirrors.stroke([(x, 0.06), (x + 0.14, 0.06)], 0.11, lit(paint, 0.5))
    return [
        *panels,
        upright(mirrors, Label.VEHICLE, y=_BELT, z=1.2 if oncoming else 2.9),
        screen,
        upright(_end(rng, paint, nose, oncoming), Label.VEHICLE),
    ]


def _end(rng: Generator, paint: Color, top: float, front: bool) -> Texture:
    end = Texture(_WIDTH, top, 100)
    end.box(0.2, 0.14, 1.4, 0.2, _RUBBER)
    for x in (0.15, 1.65):
        end.stroke([(x, 0.1), (x, 0.4)], 0.24, _RUBBER)
    end.polygon([(0.08, 0.24), (1.72, 0.24), (1.8, 0.36), (1.8, top), (0, top), (0, 0.36)], paint)
    end.stroke([(0.16, 0.28), (1.64, 0.28)], 0.11, (34, 34, 36))
    end.stroke([(0, 0.56), (0.3, 0.53), (1.5, 0.53), (1.8, 0.56)], 0.02, lit(paint, 0.4))
    end.stroke([(0.1, 0.49), (1.7, 0.49)], 0.02, lit(paint, 1.35))
    if front:
        end.polygon([(0.55, 0.56), (1.25, 0.56), (1.34, 0.72), (0.46, 0.72)], _RUBBER)
    end.disc(0.9, top - 0.13, 0.04, _CHROME)
    for side in (-1, 1):
        lamp = np.array([(0.88, -0.05), (0.56, -0.08), (0.5, -0.21), (0.88, -0.24)]) * (side, 1) + (0.9, top)
        end.polygon(lamp, (224, 226, 220) if front else _TAIL_LIGHT)
        end.stroke([*lamp, lamp[0]], 0.015, lit(paint, 0.3))
        end.disc(0.9 + side * 0.72, top - 0.15, 0.04, (255, 255, 240) if front else (240, 120, 96))
    y = 0.36 if front else 0.59
    end.box(0.62, y - 0.02, 0.56, 0.16, lit(paint, 0.4))
    end.box(0.65, y, 0.5, 0.11, (226, 222, 200))
    for x in (0.69, 0.75, 0.81, 0.92, 0.98, 1.04, 1.1):
        end.box(x, y + 0.03, 0.02, 0.05, (50, 50, 50))
    end.fade(1.15, 0.85, 0.9, 0.6, 0.6)
    end.shade(1 - 0.3 * np.linspace(-1, 1, end.pixels.shape[1]) ** 6)
    end.weather(rng, 0.04, 0.1, 0.4)
    return end


def _screen(rng: Generator, paint: Color) -> Texture:
    screen = Texture(_WIDTH, 0.6, 100)
    screen.polygon([(0, 0), (1.8, 0), (1.6, 0.52), (1.48, 0.58), (0.9, 0.6), (0.32, 0.58), (0.2, 0.52)], paint)
    glass = [(0.16, 0.1), (0.9, 0.07), (1.64, 0.1), (1.48, 0.49), (0.32, 0.49)]
    screen.polygon(glass, _GLASS)
    screen.polygon([(0.45, 0.2), (1.35, 0.2), (1.3, 0.42), (0.5, 0.42)], lit(_GLASS, 1.5))
    for x in (0.58, 1.22):
        screen.stroke([(x, 0.18), (x, 0.26)], 0.19, lit(_GLASS, 0.6))
    screen.stroke([*glass, glass[0]], 0.025, _RUBBER)
    screen.fade(1.4, 1.05, 0.9, 1.1)
    screen.weather(rng, 0.06, 0.15, 0.4)
    return screen


def _flank(rng: Generator, paint: Color, nose: float) -> Texture:
    flank = Texture(_LENGTH, _BELT, 100)
    flank.polygon(
        [(0, 0.28), (0.5, 0.18), (3.7, 0.18), (4.2, 0.28), (4.2, 0.7), (4, _BELT), (1, _BELT), (0, nose)], paint
    )
    flank.stroke([(0, 0.78), (4, 0.8)], 0.025, lit(paint, 1.4))
    for x in (1.25, 2.15, 3.0):
        flank.stroke([(x, 0.22), (x, _BELT)], 0.02, lit(paint, 0.4))
        flank.box(x - 0.28, 0.82, 0.18, 0.03, lit(paint, 0.4))
    flank.fade(1.1, 0.85, 0.6, 0.45)
    for x in (0.75, 3.4):
        flank.disc(x, 0.33, 0.37, _RUBBER)
        flank.disc(x, 0.32, 0.21, _CHROME)
        for angle in np.linspace(0, 2 * np.pi, 7)[1:]:
            flank.disc(x + 0.13 * np.cos(angle), 0.32 + 0.13 * np.sin(angle), 0.04, _RUBBER)
    flank.weather(rng, 0.06, 0.15, 0.6)
    return flank


def _windows(paint: Color, cabin: tuple[float, ...]) -> Texture:
    windows = Texture(_LENGTH, 0.6, 100)
    outline = np.column_stack([cabin, (0, 0.6, 0.6, 0)])
    windows.polygon(outline, paint)
    windows.polygon(outline + np.array([(0.35, 0.05), (0.2, -0.1), (-0.12, -0.1), (-0.25, 0.05)]), _GLASS)
    windows.box(np.mean(cabin).item(), 0.05, 0.12, 0.45, _RUBBER)
    windows.fade(1.25, 0.85)
    return windows


def person(rng: Generator, cycling: bool) -> list[list[Panel]]:
    """Seen from behind, in each of the poses."""
    clothes = _pick(rng, _COATS), _pick(rng, _TROUSERS), _pick(rng, _SKINS)
    label, draw = (Label.CYCLIST, _cyclist) if cycling else (Label.PEDESTRIAN, _pedestrian)
    poses, creases = [], rng.integers(2**32)
    for swing in np.sin(np.linspace(0, 2 * np.pi, POSES, endpoint=False)):
        figure = Texture(0.9, 1.9, 110)
        draw(figure, swing, *clothes)
        figure.shade(np.linspace(0.55, 1.4, figure.pixels.shape[1]))
        figure.weather(np.random.default_rng(creases), 0.12, 0.04, 0.12)
        poses.append([shadow(0.9, 1.4, 0.45), upright(figure, label)])
    return poses


def _pedestrian(figure: Texture, swing: float, coat: Color, trousers: Color, skin: Color) -> None:
    for side in (-1, 1):
        step = side * swing
        foot, hand = (0.45 + side * 0.1, 0.06 + 0.13 * max(0, step)), (0.45 + side * 0.27, 0.88 - 0.05 * step)
        knee = 0.45 + side * 0.1, 0.52
        figure.stroke([(0.45 + side * 0.085, 0.92), knee], 0.155, lit(trousers, 1 + 0.2 * step))
        figure.stroke([knee, foot], 0.115, lit(trousers, 1 - 0.25 * step))
        figure.disc(*foot, 0.06, _RUBBER)
        figure.disc(hand[0], hand[1] - 0.06, 0.04, skin)
        figure.stroke([(0.45 + side * 0.18, 1.41), (0.45 + side * 0.255, 1.14), hand], 0.095, lit(coat, 0.85))
    _torso(figure, 0.86, coat, skin, (48, 36, 28))


def _cyclist(figure: Texture, swing: float, coat: Color, trousers: Color, skin: Color) -> None:
    turn = np.linspace(0, 2 * np.pi, 24)
    wheel = np.column_stack([0.075 * np.cos(turn), 0.33 * np.sin(turn)])
    figure.stroke(0.92 * wheel + (0.37, 0.42), 0.04, _RUBBER)
    figure.stroke([(0.37, 0.42), (0.42, 1.03), (0.14, 1.03), (0.74, 1.03)], 0.035, _RUBBER)
    for side in (-1, 1):
        lift = 0.13 * side * swing
        knee, foot = (0.43 + side * 0.15, 0.76 + 0.7 * lift), (0.45 + side * 0.12, 0.36 + lift)
        figure.stroke([knee, foot], 0.11, lit(trousers, 0.7))
        figure.stroke([(0.46 + side * 0.08, 0.98), knee], 0.17, trousers)
        figure.disc(*foot, 0.055, _RUBBER)
        arm = [(0.45 + side * 0.16, 1.45), (0.44 + side * 0.24, 1.26), (0.44 + side * 0.26, 1.08)]
        figure.stroke(arm, 0.1, lit(coat, 0.7))
        figure.stroke([(0.48 + side * 0.06, 0.34), (0.46, 0.9)], 0.035, _RUBBER)
    figure.stroke(wheel + np.array((0.49, 0.35)), 0.045, _RUBBER)
    figure.stroke([(0.41, 0.72), (0.55, 0.72)], 0.08, _RUBBER)
    figure.disc(0.48, 0.7, 0.025, _TAIL_LIGHT)
    _torso(figure, 0.98, lit(coat, 0.8), skin, _RUBBER, shoulders=1.5)


def _torso(figure: Texture, hem: float, coat: Color, skin: Color, hair: Color, shoulders: float = 1.46) -> None:
    half = np.array([(0.19, hem), (0.17, hem + 0.24), (0.2, shoulders - 0.02), (0.06, shoulders + 0.05)])
    figure.stroke([(0.45, shoulders), (0.45, shoulders + 0.12)], 0.09, lit(skin, 0.8))
    figure.polygon(np.vstack([half, half[::-1] * (-1, 1)]) + np.array((0.45, 0)), coat)
    figure.disc(0.45, shoulders + 0.16, 0.08, skin)
    figure.disc(0.445, shoulders + 0.21, 0.09, hair)
