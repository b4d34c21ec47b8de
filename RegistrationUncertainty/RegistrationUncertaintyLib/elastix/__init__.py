"""Real elastix in child processes: the driver, parameter maps and whole registrations."""
