"""Each model's equations and last stage."""
