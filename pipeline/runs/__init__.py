"""The stages of a run, the runner that brings them up to date, and the run's folder."""
