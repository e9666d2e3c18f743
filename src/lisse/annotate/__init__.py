"""The page of `lisse annotate` and its server. They present an `AnnotationSession`, and decide nothing."""
