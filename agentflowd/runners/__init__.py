"""Where and how confined a worker or a check runs."""
