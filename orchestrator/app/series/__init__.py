"""The use cases that correct series: retire, restore, join and unjoin."""
