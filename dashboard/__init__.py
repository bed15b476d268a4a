"""The Streamlit dashboard. It reaches data through `ww.Client` alone."""
