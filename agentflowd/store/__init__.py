"""What the daemon keeps on disk: journals, snapshots, blobs and keys."""
