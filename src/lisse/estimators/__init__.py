"""scikit-learn estimators that learn from a few labels and many rows."""
