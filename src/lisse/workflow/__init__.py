"""The whole job as Python calls: `label_file` and `predict_file`."""
