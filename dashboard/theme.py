"""Colours that read on both a light and a dark page, and Streamlit's options for the rest."""

WORSE, BETTER, DOUBT, QUIET = "#d9482b", "#1b9470", "#b9800a", "#83899a"
LINES = ["#3b7fd9", "#e08214", "#1b9470", "#b566c9", "#2aa7bd", "#a0763f", "#d4628f", "#83899a"]

OPTIONS: dict[str, object] = {
    "theme.baseFontSize": 15,
    "theme.light.primaryColor": "#2a68b8",
    "theme.dark.primaryColor": "#3b7fd9",
}
