"""Types, settings and utilities that every other package builds on."""
