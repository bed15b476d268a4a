"""The script that Streamlit runs for each view."""

import streamlit as st

st.title("warpwatch")
