"""Tests of whether groups of samples differ."""
