"""The limit of the API's paged lists, which the server and its clients share."""

MAX_PAGE = 1000
"""The most items that one request can ask for."""
