"""The colours shared by all reports."""

TEXT_COLOUR, MUTED_COLOUR, FAINT_COLOUR, ACCENT_COLOUR, ALERT_COLOUR = (
    "#1c2730",
    "#5b6873",
    "#b8c1c8",
    "#14637a",
    "#b5412a",
)

PALETTE = (
    *("#2a7ab0", "#e08a2e", "#3d9a63", "#c8503f", "#8366b3", "#a8843c", "#d272a8", "#2aa6a6"),
    *("#7f9c2c", "#4558b8", "#8c5a4a", "#d1ac1f", "#1f6f5c", "#a3365f", "#5f8fa3", "#e9795f"),
)
"""The categorical colours, in order of use."""

BLUES = [[0, "#eef5f7"], [0.3, "#b0d6df"], [0.58, "#72b4c5"], [0.8, "#1c6880"], [1, "#0b4155"]]
REDS = [[0, "#fbf1df"], [0.35, "#f3b871"], [0.7, "#d9603b"], [1, "#7d1a1f"]]
"""Sequential Plotly colour scales."""


def get_colour(category_number: int | None, opacity: float = 1) -> str:
    """Return the CSS colour of `category_number` (from 1) with `opacity`, or grey for None.

    >>> get_colour(1, 0.5)
    'rgba(42,122,176,0.5)'
    """
    red, green, blue = bytes.fromhex(
        (FAINT_COLOUR if category_number is None else PALETTE[(category_number - 1) % len(PALETTE)])[1:]
    )
    return f"rgba({red},{green},{blue},{opacity:g})"
