"""What `warpwatch serve` runs beside the API."""
