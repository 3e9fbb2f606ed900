"""The daemon that drives coding agents through an approved task graph."""
