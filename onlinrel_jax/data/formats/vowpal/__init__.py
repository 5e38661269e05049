"""Vowpal Wabbit's text and JSON, with classes or logged decisions. A reward is minus the cost."""
