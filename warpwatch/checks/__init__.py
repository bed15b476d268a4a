"""Never report a time for a wrong answer."""
