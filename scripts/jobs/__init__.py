"""The whole jobs that measure_jobs.py times."""
