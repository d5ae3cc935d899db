"""The learners of the first stage."""
