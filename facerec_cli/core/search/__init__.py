"""From probes to records."""
