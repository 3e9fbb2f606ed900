"""One description of what a program may reach, and the back ends that enforce it."""
