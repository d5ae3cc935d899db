"""Speed beside the peers, and coverage of the default intervals."""
