"""The labeling loop behind `lisse annotate`: which row is next, and the fits that run meanwhile."""
