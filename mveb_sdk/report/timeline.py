"""One query of a moments task as a picture: the true windows, the answer and the similarity over time."""

import base64

from mveb_sdk.families.problem import Prediction

_WIDTH, _LEFT, _CURVE_TOP, _CURVE_HEIGHT = 440, 62, 34, 44
_TRUTH, _ANSWER, _CURVE, _QUIET = "#2c9c6b", "#d6544d", "#4d8ae0", "#7d8697"  # legible in both themes


def timeline_picture(prediction: Prediction) -> str | None:
    """A data URL, or `None` for a prediction of another kind. Only numbers enter it."""
    detail = prediction.detail or {}
    try:
        duration, curve = float(detail["duration"]), [float(value) for value in detail["similarity"]]
        scale, low, high = (_WIDTH - _LEFT) / duration, min(curve), max(curve)
        bars = [
            f'<rect x="{_LEFT + float(start) * scale:.1f}" y="{top}" height="11" fill="{colour}" '
            f'width="{max(1.5, float(end - start) * scale):.1f}"/>'
            for windows, top, colour in ((detail["truths"], 2, _TRUTH), (detail["answers"][:1], 17, _ANSWER))
            for start, end, *_ in windows
        ]
    except (KeyError, TypeError, ValueError, ZeroDivisionError):
        return None
    floor, step = _CURVE_TOP + _CURVE_HEIGHT, (_WIDTH - _LEFT) / len(curve)
    heights = [
        floor - _CURVE_HEIGHT * ((value - low) / (high - low) if high > low else 0.5) for value in curve
    ]
    steps = "".join(f"V{y:.1f}H{_LEFT + nth * step:.1f}" for nth, y in enumerate(heights, 1))
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{floor + 15}" '
        f'viewBox="0 0 {_WIDTH} {floor + 15}" font-family="sans-serif" font-size="11" fill="{_QUIET}">'
        f'<text y="12">Truth</text><text y="27">Answer</text><text y="60">Similarity</text>{"".join(bars)}'
        f'<path d="M{_LEFT} {floor}{steps}V{floor}Z" fill="{_CURVE}" fill-opacity=".35" stroke="{_CURVE}"/>'
        f'<text x="{_LEFT}" y="{floor + 13}">0 s</text>'
        f'<text x="{_WIDTH}" y="{floor + 13}" text-anchor="end">{duration:,.0f} s</text></svg>'
    )
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"
