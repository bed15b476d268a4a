"""Colours that are readable on both a light and a dark page, and Streamlit's theme options."""

WORSE, BETTER, DOUBT, QUIET = "#d9482b", "#1b9470", "#b9800a", "#83899a"
LINES = ["#3b7fd9", "#e08214", "#1b9470", "#b566c9", "#2aa7bd", "#a0763f", "#d4628f", "#83899a"]
SHAPES = ["circle", "square", "triangle-up", "diamond", "triangle-down", "cross"]
SHAPES += ["triangle-right", "triangle-left"]
"""One shape for each line of a chart, for readers who cannot tell the colours apart."""
SHAPE_SIGNS = "●■▲◆▼✚►◄"
"""The same shapes as text, for a legend."""

VARIABLES = (
    f":root {{ --worse: {WORSE}; --better: {BETTER}; --doubt: {DOUBT}; --quiet: {QUIET}; "
    f"--busy: {LINES[0]}; }}"
)

OPTIONS: dict[str, object] = {
    "theme.baseFontSize": 15,
    "theme.light.primaryColor": "#2a68b8",
    "theme.dark.primaryColor": "#3b7fd9",
}
