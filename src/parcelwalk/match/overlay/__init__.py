"""Spatial overlay: the intersection areas of two maps' classes, computed without building intersection geometries."""
