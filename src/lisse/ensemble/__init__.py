"""The learner: tasks, ensemble members, cross-fitting and calibration."""
