"""A reader for each format of file. Each gives a `Content`."""
