"""The metrics that are read from a status at each scrape."""
